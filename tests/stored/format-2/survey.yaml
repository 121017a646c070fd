data: {test: export.csv, group: ward}
models: [model]
grid: english
prompts: [1-1-0]
annotate: {sample: 10, review: 0.2}
