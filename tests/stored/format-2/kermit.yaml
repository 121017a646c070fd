data: {test: trees.csv, tree: tree, group: ward}
models: [bert]
kermit: {dimensions: 32, runs: 2, training: {rate: 0.03}}
