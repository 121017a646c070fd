data: {test: export.csv, group: ward}
models: [model]
grid: english
annotate: {annotator: survey/report/annotator.json}
