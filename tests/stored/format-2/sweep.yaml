data: {test: test.csv, train: train.csv}
models: [model]
grid: norwegian
prompts: [7-2-2, 9-1-4]
shots: [0, 4]
combine: {calibrate: false}
baseline: bert
dtype: float32
