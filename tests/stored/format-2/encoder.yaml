data: {test: months.csv, question: question, date: date, group: ward}
models: [model]
grid: survey-english
dtype: float32
annotate: {encoder: bert, most_read: 40, sheet_size: 60, themes: {food: meals, ward: rooms}}
