# The set-up of Ranaldi et al. (2021): sentbatch kermit kermit.yaml --site generic
# Its QSalute reviews are not public. Copy this file beside your own, and name their columns.
# It needs pip install 'sentbatch[stanza]', and once: python -c "import stanza; stanza.download('it')"
data:
  test: reviews.csv
  text: review
  rating: [competenza, assistenza, pulizia, servizi]   # a mean of at most 2 is negative, of at least 4 positive
  group: site                                          # the medical speciality
models:
  - {name: m-polignano-uniba/bert_uncased_L-12_H-768_A-12_italian_alb3rt0, alias: AlBERTo}
  - {name: Musixmatch/umberto-commoncrawl-cased-v1, alias: UmBERTo}   # its tokenizer needs sentencepiece and protobuf
  - {name: google-bert/bert-base-multilingual-uncased, alias: BERT multilingual}
  - {name: dbmdz/electra-base-italian-xxl-cased-discriminator, alias: ELECTRA}
kermit:
  parser: stanza:it     # splits sentences, and gives constituency trees
  training: published   # as in the paper; it barely trains on small groups, so remove this line for real use
