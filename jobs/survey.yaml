# A survey, from its export to labels and a page for each ward. docs/annotating.md explains the steps.
# `sentbatch init FILE` writes a job like this for your own export. This one reads 24 invented, model-labelled comments.
#
#   sentbatch annotate jobs/survey.yaml
data:
  test: demo/test.csv
  group: ward
  random_sample: true     # its labels are a fair sample, since every row has one

models: [google/flan-t5-base]   # `init` drafts flan-t5-large, which is better and three times the size
grid: survey-english

annotate:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  themes: english
  min_group: 5            # these wards are tiny; the default is 10
  excel: true
