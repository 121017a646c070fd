data: {train: chat.jsonl}
models: [{name: t5, system: Svar kort., max_tokens: 200}]
finetune: {batch_size: 2}
