# One prompt for Norwegian answers to a patient survey. docs/annotating.md says how `annotate` learns from it.
classes:                       # each with the other spellings that count as it, in any letter case
  positive: [pos, positiv, positivt]
  negative: [neg, negativ, negativt]
  neutral: [neu, neut, nøytral, nøytralt]
  mixed: [mix, blandet]
binary: [positive, negative]
polarity: {both: mixed, none: neutral, intensities: [slight, standard, strong]}
meanings:                      # for whoever fills in a review sheet
  positive: Roser noe, eller har ingenting å klage på.
  negative: Klager, eller ber om at noe blir bedre.
  neutral: Verken roser eller klager.
  mixed: Både roser og klager.

templates:
  survey: |-
    En pasientundersøkelse spurte: "{question}"
    Pasienten svarte: "{text}"
    Er pasientens tilbakemelding positiv, negativ, blandet eller nøytral?
replies:
  survey:
    words: {positive: positiv, negative: negativ, neutral: nøytral, mixed: blandet}
    forms: ["{Word}", "{word}"]
default_question: Hva syntes du?

abbreviations: [avd, bl.a, ca, dr, dvs, evt, f.eks, ift, kl, mht, mtp, nr, pga, st]   # their full stop ends no sentence

# Invented, model-labelled answers, by question and class. They teach the classes before people have labelled anything.
calibration_answers:
  Hva syntes du?:
    positive:
      - Utmerket fra start til slutt.
      - Jeg følte meg mye bedre enn ventet da jeg dro.
      - Et lite sted som drives med stor dyktighet.
      - Det er sjelden å møte folk som er så nøye med detaljene.
      - Informasjonen var klar nok til å være nyttig.
      - De fikk meg aldri til å føle meg som en byrde.
      - Morsomt, rørende og vel verdt tiden.
      - Helt fint.
    negative:
      - En forferdelig opplevelse som jeg håper å slippe igjen.
      - Det virket travelt og upersonlig.
      - Jeg dro med flere spørsmål enn jeg kom med.
      - Ikke det jeg hadde håpet på.
      - Hele systemet virker laget for å slite deg ut.
      - De samme slitne svarene, om og om igjen.
      - Det varer altfor lenge og fører ingen steder.
      - Ventetiden var nokså lang.
    neutral:
      - Dette var mitt andre besøk.
      - Det er en stor bygning i nærheten av stasjonen.
      - Det har jeg ingen mening om.
      - De stilte noen spørsmål og tok notater.
      - Kurset er ment for folk som nylig er operert.
      - Noen blir i en dag, andre i en uke.
      - Den handler om en familie som flytter til kysten.
      - Det var omtrent som man kunne vente.
    mixed:
      - Lang ventetid, men verdt det til slutt.
      - Noen dager var gode, og noen var fæle.
      - Selv om stedet er nedslitt, er folkene hyggelige.
      - Godt ment, men dårlig organisert.
      - Det begynte dårlig og ble mye bedre.
      - Ikke perfekt, men det er mye å være takknemlig for.
      - Pent å se på, om enn nokså tomt.
      - Gode råd, gitt i all hast.
  Hva var bra med oppholdet?:
    positive:
      - Alt
      - Sykepleierne.
      - å bli lyttet til
      - Kom raskt inn
      - Øvelsene og rådene om kosthold.
      - Noen kom hjem til meg, så jeg slapp å reise.
      - Rent, og maten
      - De forklarte hva som skulle skje videre.
    negative:
      - Ingenting
      - Ikke stort.
      - Å få reise hjem.
      - Kommer ikke på én god ting, jeg ble oversett i dagevis.
    neutral:
      - Usikker
      - Har bare vært der én gang, så det er for tidlig å si.
      - Blodprøve
    mixed:
      - Dagvaktene var flotte, det var ikke nattevaktene.
      - Legen var grundig, men jeg ventet tre timer på henne.
      - Noen av gruppene hjalp, andre var bortkastet tid.
  Hva kunne vi gjort bedre?:
    positive:
      - Ingenting
      - Ikke noe, fortsett som nå.
      - Kommer ikke på noe.
      - Ingenting å klage på
      - Dere kunne ikke gjort mer.
      - Alt var bra, takk
      - Intet
      - Teamet var fantastisk, og jeg er veldig fornøyd.
    negative:
      - Parkering
      - Flere på jobb om natten.
      - Kortere ventetid.
      - Ta telefonen
      - Bedre mat, og mer å velge i.
      - Hør på det pasientene sier.
      - Det hadde hjulpet å få beskjed ved forsinkelser.
      - Jeg satt fem timer på gangen uten at noen kom.
    neutral:
      - Vet ikke
      - Jeg husker ikke så mye av det.
      - Det får dere finne ut av selv.
    mixed:
      - Behandlingen var førsteklasses, skulle bare ønske den kom før.
      - De ansatte er flinke, men de er for få.
      - Egentlig ingenting, bortsett fra bråket om natten.
  Hvorfor svarte du slik?:
    positive:
      - Vennlige, raske og profesjonelle.
      - Svært fornøyd
      - Har ingenting å utsette.
      - De kom på få minutter og fikk roet mannen min.
      - Alltid presise og hjelpsomme.
    negative:
      - Ingen fortalte meg hva som foregikk.
      - Brevet mitt ble borte, og ingen beklaget det.
      - De lovet å ringe tilbake, og jeg venter fortsatt.
      - For mange spørsmål før jeg fikk hjelp.
      - Setene er veldig ubehagelige på en lang tur.
    neutral:
      - Sønnen min fylte ut skjemaet for meg.
      - Jeg falt i hagen, og naboen ringte etter hjelp.
      - Jeg har ikke brukt dette tilbudet.
      - Jeg ble bedt om det.
    mixed:
      - Sykepleierne var flotte, men maten var dårlig.
      - Det tok flere timer før noen kom. Da var de til gjengjeld strålende.
      - Litt forsinket, men jeg vet hvor travelt de har det.
      - Behandlingen virket, men jeg vil ikke gjennom den igjen.

# Invented, model-labelled parts of comments. They teach the encoder the sentiment on each theme.
clauses:
  positive: [
    snille pleiere, en tålmodig lege, blide ansatte, jeg følte meg hørt, de spurte hva jeg ville, klare svar,
    en nyttig brosjyre, ble holdt orientert, nesten ingen venting, rask hjelp, helt presis, lett å bestille time,
    de ringte straks tilbake, kom gjennom med en gang, en dyktig kirurg, terapien hjalp, god smertelindring,
    nok folk på jobb, deilig mat, et varmt måltid, ferske smørbrød, et rent rom, en rolig natt, gode stoler,
    lyst og luftig, en behagelig reise, gratis parkering, godt planlagt utskriving, de fulgte meg opp etterpå
  ]
  negative: [
    sure pleiere, en brysk lege, kalde og uvennlige ansatte, jeg følte meg oversett, de snakket over hodet på meg,
    uklare svar, for mange fremmedord, fikk ingen beskjed, endeløs venting, treg hjelp, to timer forsinket,
    vanskelig å få time, ingen ringte tilbake, lang telefonkø, feil diagnose, terapien var nytteløs, lå med smerter,
    feil tabletter, for få pleiere, smakløs mat, middagen var kald, tørre smørbrød, et skittent rom, en søvnløs natt,
    harde stoler, varmt og tett, en humpete reise, dyr parkering, forhastet utskriving, ingen oppfølging
  ]
