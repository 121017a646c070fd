data: {test: trees.csv, tree: tree}
models: [bert]
kermit: {saved: kermit/model}
