# MMLU (Hendrycks et al. 2021) in the wording of lm-eval's tasks mmlu and mmlu_continuation. See docs/tasks.md.
templates:
  letters:
    instruction: "The following are multiple choice questions (with answers) about {dataset}.\n\n"
    text: "{question}\nA. {choice0}\nB. {choice1}\nC. {choice2}\nD. {choice3}\nAnswer:"
    options: [A, B, C, D]
  answers:
    instruction: "The following are questions (with answers) about {dataset}.\n\n"
    text: "Question: {question}\nAnswer:"
    options: ["{choice0}", "{choice1}", "{choice2}", "{choice3}"]
delimiter: " "
