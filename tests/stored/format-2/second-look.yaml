data: {test: months.csv, question: question}
models: [model]
grid: survey-english
dtype: float32
annotate: {encoder: bert, most_read: 40}
