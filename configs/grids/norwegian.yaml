# The grid of Mæhlum et al. (2024): 48 prompts of 16 replies. docs/jobs.md explains each key.
classes:                       # each with the other spellings that count as it, in any letter case
  positive: [pos, positiv, positivt]
  negative: [neg, negativ, negativt]
  neutral: [neu, neut, nøytral, nøytralt]
  mixed: [mix, blandet]
binary: [positive, negative]   # the classes of the binary setup
polarity: {both: mixed, none: neutral, intensities: [slight, standard, strong]}

questions:                     # a prompt's id is question-position-mentions
  1: {ask: "Hvordan er sentimentet til denne setningen?", replies: neuter}
  2: {ask: "Hva er sentimentet til denne setningen?", replies: neuter}
  3: {ask: "Hvordan vil du beskrive sentimentet til denne setningen?", replies: neuter}
  4: {ask: "Beskriv sentimentet i denne setningen.", replies: neuter}
  5: {ask: "Ville du sagt at denne setningen er {mentions}?", replies: masculine}
  6: {ask: "Vil du si at denne setningen er {mentions}?", replies: masculine}
  7: {ask: "Er sentimentet i denne setningen {mentions}?", replies: neuter}
  8: {ask: "Oppfatter du denne setningen som {mentions}?", replies: masculine}
  9: {ask: "Er denne setningen {mentions}?", replies: masculine}
positions:
  1: "{question}\n{text}"
  2: "{text}\n{question}"
mentions:                      # filled with the words of the question's replies
  2: "{positive} eller {negative}"
  2-2: "{negative} eller {positive}"
  4: "{positive}, {negative}, {mixed} eller {neutral}"
  4-2: "{negative}, {positive}, {mixed} eller {neutral}"

replies:                       # every form with every class's word
  masculine:
    words: {positive: positiv, negative: negativ, neutral: nøytral, mixed: blandet}
    forms: ["Setningen er {word}.", "Den er {word}.", "{Word}.", "{word}"]
  neuter:
    words: {positive: positivt, negative: negativt, neutral: nøytralt, mixed: blandet}
    forms: ["Sentimentet er {word}.", "Det er {word}.", "{Word}.", "{word}"]

abbreviations: [avd, bl.a, ca, dr, dvs, evt, f.eks, ift, kl, mht, mtp, nr, pga, st]   # their full stop ends no sentence

# Invented, model-labelled sentences. Their scores show each prompt's bias towards each class.
calibration:
  positive:
    - Personalet var vennlige og lyttet til meg.
    - Utmerket fra start til slutt.
    - Jeg følte meg mye bedre enn ventet da jeg dro.
    - Alt var godt organisert, og tiden gikk fort.
    - Ingenting å klage på, tusen takk.
    - Et varmt og omtenksomt team som tydelig er glad i jobben sin.
    - Informasjonen var klar nok til å være nyttig.
    - Jeg anbefaler det gjerne til en venn.
    - De fikk meg aldri til å føle meg som en byrde.
    - Et lite sted som drives med stor dyktighet.
    - Maten var ganske god.
    - Det er sjelden å møte folk som er så nøye med detaljene.
  negative:
    - Ingen fortalte meg hva som foregikk.
    - En forferdelig opplevelse som jeg håper å slippe igjen.
    - Ventetiden var nokså lang.
    - Det virket travelt og upersonlig.
    - De kunne ha gjort mer for å forklare ting.
    - Det var bråk på rommet, og jeg sov nesten ikke.
    - Jeg dro med flere spørsmål enn jeg kom med.
    - Ikke det jeg hadde håpet på.
    - Hele systemet virker laget for å slite deg ut.
    - Det burde være flere på jobb om natten.
    - De samme slitne svarene, om og om igjen.
    - Brevet mitt ble borte, og ingen beklaget det.
  neutral:
    - Jeg kom inn en mandag morgen.
    - Dette var mitt andre besøk.
    - Sønnen min fylte ut skjemaet for meg.
    - Det er en stor bygning i nærheten av stasjonen.
    - Det har jeg ingen mening om.
    - De stilte noen spørsmål og tok notater.
    - Det var omtrent som man kunne vente.
    - Kurset er ment for folk som nylig er operert.
    - Noen blir i en dag, andre i en uke.
    - Det er for tidlig å si.
    - Vi snakket om familien og jobben min.
    - Ikke aktuelt.
  mixed:
    - Sykepleierne var flotte, men maten var dårlig.
    - Lang ventetid, men verdt det til slutt.
    - Noen dager var gode, og noen var fæle.
    - Selv om stedet er nedslitt, er folkene hyggelige.
    - Godt ment, men dårlig organisert.
    - Legen var dyktig, om enn litt kald.
    - Jeg likte samtalene, men de hjalp ikke stort.
    - Det begynte dårlig og ble mye bedre.
    - Ikke perfekt, men det er mye å være takknemlig for.
    - Gode råd, gitt i all hast.
    - Til tross for noen feil følte jeg meg godt ivaretatt.
    - Behandlingen virket, men jeg vil ikke gjennom den igjen.
