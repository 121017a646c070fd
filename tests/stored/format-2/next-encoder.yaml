data: {test: months.csv, question: question, date: date, group: ward}
models: [model]
grid: survey-english
dtype: float32
annotate: {annotator: encoder, encoder: bert, themes: {food: meals, ward: rooms}}
