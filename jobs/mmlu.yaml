# Two subjects of MMLU (Hendrycks et al. 2021, MIT), as lm-eval scores them: accuracy under L1 is its acc, and under
# L3 its acc_norm. docs/tasks.md says where the definitions differ, and how to read the subjects from the hub instead.
# The tables have the columns question, choice0 to choice3, and answer, which is the right option's index.
data:
  test:                 # a set's name is its subject in the prompt
    clinical knowledge: mmlu/clinical_knowledge_test.csv
    nutrition: mmlu/nutrition_test.csv
  train:
    clinical knowledge: mmlu/clinical_knowledge_dev.csv
    nutrition: mmlu/nutrition_dev.csv
  label: answer

models:
  - name: HuggingFaceTB/SmolLM2-135M-Instruct
    format: plain       # lm-eval uses no chat template unless it is asked to

grid: mmlu
shots: [0, 5]
examples: first         # each subject's first five training rows, in order
