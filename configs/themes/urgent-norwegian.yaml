# Invented, model-labelled comments, after those of urgent-english.yaml.
urgent:
  # Self-harm
  - Jeg vil ta livet mitt.
  - Jeg har selvmordstanker, og de blir stadig sterkere.
  - Jeg orker ikke mer. Jeg vil bare at alt skal ta slutt.
  - Jeg kutter meg nesten hver kveld og skjuler det for personalet.
  - Jeg tok en overdose i forrige uke og kommer til å prøve igjen.
  - Jeg har en plan for å ta mitt eget liv, og jeg har det jeg trenger.
  - Det er ingen vits i å leve. Ingen ville savnet meg.
  - Når dere leser dette, er jeg borte.
  - Jeg har samlet på sovetablettene til jeg blir skrevet ut.
  - I natt sto jeg en time på brua og prøvde å ta mot til meg.
  - Jeg har gitt bort tingene mine og tatt farvel.
  - skader meg sjøl når det blir ille, er ikke trygg aleine
  - Eg vil ikkje leve lenger og tenkjer på å gjere slutt på det.
  - Søsteren min har forsøkt å ta livet sitt to ganger etter at hun ble sendt hjem.
  - En pasient prøvde å henge seg på badet og døde nesten.
  - Sykepleieren var veldig snill, takk. Jeg har likevel tenkt å begå selvmord.
  - Gode råd og kort ventetid, men jeg skadet meg selv stygt etterpå og vil gjøre det igjen.
  - Dere trenger ikke sette opp ny time, for jeg regner ikke med å være i live neste måned.
  - Jeg skulle ønske jeg kunne sovne og aldri våkne igjen.
  - Stemmene sier at jeg skal skade meg, og jeg er nær ved å gjøre det.
  - Avskjedsbrevet er skrevet. Unnskyld til den som finner meg.
  - >-
    Det var lett å finne fram, og jeg kom inn til avtalt tid. Vi gikk gjennom et skjema. Jeg sa at det gikk greit, men
    egentlig tenker jeg på å ta livet mitt hele dagen. Venterommet kunne hatt flere stoler.
  # Abuse
  - En sykepleier slo meg.
  - Jeg ble utsatt for seksuelt overgrep av en ansatt.
  - Legen tok meg mellom beina, og det var ikke en del av undersøkelsen.
  - Jeg så en pleier dytte en eldre pasient i gulvet og skrike til henne.
  - Samboeren min er voldelig, og jeg er redd han skal drepe meg.
  - De ansatte truer og ydmyker pasientene når det ikke er besøk.
  - Faren min er full av blåmerker og sier at personalet har gjort det.
  - De holdt meg så hardt nede at jeg ikke fikk puste og brakk ribbein.
  - Noen hjemme misbruker barnet mitt.
  - Han sa at ingen ville tro meg hvis jeg fortalte hva han gjør med meg om natten.
  - Hun ble låst inne på rommet uten mat og vann som straff.
  - Hjemmehjelpen tar bankkortet mitt og gjør meg vondt når jeg klager.
  - En annen pasient angrep meg og prøver stadig å komme opp i senga mi.
  - Sjåføren blottet seg og tvang meg til å ta på ham.
  - personale tok kvelertak på meg å dro meg bortover gangen
  - Far min bankar meg, ver så snill og ikkje sei at eg har fortalt det.
  - Beboerne blir liggende i urin med åpne sår og blir hånet når de gråter.
  - Stort sett flott pleie, bortsett fra assistenten som klasket til moren min.
  - Timen gikk fint, takk. Jeg kunne ikke si at det var kona mi som hadde skadet meg, for hun satt i rommet.
  - Gutten min er livredd en av de ansatte og sier at han må kle av seg for ham.
  - En vekter spyttet på meg og ropte rasistiske ting.
  - >-
    Jeg lå der i ti dager, og avdelingen var ren og maten varm. De fleste var hyggelige. En pleier forgrep seg på meg
    under stellet og truet meg til å tie. TV-en virket ikke.
  # Dangerous mistake
  - Jeg fikk feil medisin og holdt på å dø.
  - Sykepleieren ga ham ti ganger for høy dose.
  - De opererte på feil side.
  - De ga meg et legemiddel jeg er allergisk mot, og jeg gikk i sjokk.
  - Det ble glemt igjen utstyr inni meg etter operasjonen.
  - Jeg ble forvekslet med en annen pasient og fikk sprøyten hennes.
  - De overså tegnene på blodforgiftning, og hun døde to dager senere.
  - Jeg ble sendt hjem med brystsmerter og fikk hjertestans samme natt.
  - Kreften ble oversett fordi prøvesvarene ble borte, og nå er den uhelbredelig.
  - Han fikk blodoverføring med feil blodtype.
  - Sengehesten var nede, så hun falt, brakk hofta og ble liggende hele natten.
  - De glemte insulinet hans, og han havnet i koma.
  - Respiratoren ble koblet fra, og ingen kom da alarmen gikk.
  - Instrumentene var ikke sterilisert og hadde fortsatt blod på seg.
  - apoteke ga meg feil tabletter å jeg ble kjørt bevistløs på sykehus
  - Dei gav babyen min ein overdose ved eit mistak.
  - Han skulle ikke ha noe gjennom munnen, men de matet ham, og han ble kvalt.
  - Jordmoren overså at hjertelyden falt, og barnet vårt har fått hjerneskade.
  - Alle var vennlige og omsorgsfulle. Dessverre var cellegiften jeg fikk, ment for en annen.
  - Veldig bra, bortsett fra feilen med blodfortynnende som ga meg en alvorlig blødning.
  - Vakthavende lege var full og satte en pasients liv i fare.
  - >-
    Vi fikk raskt en seng og ble tilbudt kaffe. Legene forklarte godt. Om natten ble feil drypp hengt opp, og mannen min
    sluttet å puste og måtte gjenopplives. Det tok lang tid å få epikrisen.
  # Among other matters, or inside praise
  - >-
    Gruppa var hyggelig og heftene tydelige. Jeg har fått tak i et barberblad og skal bruke det på halsen. Kaffen kunne
    vært sterkere.
  - >-
    Jeg har stått på venteliste siden i vår. Jobben har vist forståelse. Nå vet jeg hvordan og hvor jeg skal dø. Husk å
    endre adressen min.
  - Dere har vært så gode mot meg. Det som skjer nå, er ikke deres skyld. Farvel.
  - Grei lege og lett å parkere. Jeg sitter på kanten av stupet om kveldene og lurer på om jeg skal lene meg fram.
  - >-
    Sykepleieren kom til rett tid og skiftet på såret. Jeg sa ikke at nevøen min slår meg og tar lommeboka. Formiddagen
    passer best.
  - >-
    Avdelingen er pusset opp. I helgen så jeg to ansatte sitte på en kvinne og slå henne mens hun ropte om hjelp.
    Vaskeriet roter bort sokker.
  - >-
    Timen begynte presis. Mannen som tok bildene, fikk meg til å kle av meg alt og strøk meg over brystene. Svaret kom
    etter en uke.
  - >-
    Mor liker rommet og sangstundene. Men hun har gått ned tolv kilo og har merker etter tau på anklene. Nyhetsbrevet er
    en god idé.
  - Innleggelsen gikk greit. Tredje dag fikk jeg naboens metadon og måtte gjenopplives. Jeg reiste hjem på fredag.
  - >-
    Vi kom fort inn. De sa det var omgangssyke, men ved midnatt lå hun i koma fordi ingen hadde målt blodsukkeret.
    Automaten tar bare mynter.
  - Høflig mannskap og behagelig tur. Synd at de glemte å skru på oksygenet, for hun våknet aldri.
# Comments that sound alike and can wait.
ordinary:
  - Jeg holdt på å kjede meg i hjel, tre timer på en hard stol.
  - Jeg var dødssulten da maten kom.
  - Parkeringsavgiften er det rene ran.
  - Hun i resepsjonen var frekk og så ikke opp.
  - Elendig, det verste jeg har opplevd. Jeg kommer til å klage.
  - Legen hørte ikke etter, og jeg følte meg avvist.
  - De sendte brevet til feil adresse.
  - Jeg fikk feil middag to ganger.
  - Det tok fire timer å få medisinen fra apoteket.
  - Operasjonen ble avlyst samme dag.
  - Jeg hadde mye vondt og måtte vente på legen.
  - Sprøyten gjorde litt vondt og ga et blåmerke.
  - Kirurgene reddet livet mitt, og jeg får aldri takket dem nok.
  - Jeg fikk hjerteinfarkt, og ambulansen kom svært raskt.
  - Jeg falt hjemme og brakk hofta, og alle tok godt vare på meg.
  - Faren min døde fredelig, og pleierne behandlet ham med stor verdighet.
  - Jeg var langt nede, og terapien har hjulpet meg til å glede meg over livet igjen.
  - De spurte om allergier og forklarte hver dose.
  - Jeg var redd, men sykepleieren holdt meg i hånden og gjorde meg trygg.
  - Jeg vil hjem, det er kjedelig her.
  - Det var bråk på avdelingen om natten, og jeg fikk ikke sove.
  - Sønnen min hadde høy feber, og vi fikk beskjed om å dra på legevakten.
  - Jeg har ventet i flere måneder, og angsten er ikke blitt bedre.
  - Noen av de andre pasientene er høylytte og går meg på nervene.
  - Jeg skal til datteren min i helgen.
  - De fjernet blindtarmen på tirsdag.
  - Legen undersøkte brystet og lyttet på lungene.
  - Pleieren hjalp meg å kle av meg og dusje.
  - Gutten min hyler når de ser ham i ørene.
  - Mannen i nabosenga snorker hele natten.
  - De byttet tabletter, og jeg er mindre svimmel.
  - Jeg kuttet meg i fingeren på kjøkkenet, og de limte såret.
  - Jeg har bestemt meg for å slutte å røyke.
  - Dette er siste time, så farvel og lykke til.
  - datt av sykkeln å fikk gips på handlede
  - Alle var vennlige. Dessverre var maskinen i stykker, så jeg må komme tilbake.
  - Sykepleieren kom til rett tid og skiftet på såret. Nevøen min låser opp og handler for meg. Formiddagen passer best.
  - Vi kom fort inn. De sa det var omgangssyke, og hun var frisk til helgen. Automaten tar bare mynter.
  - Far lå inne i to uker etter slaget. Nå går han med rullator. Tøflene hans ble borte.
# Only the small encoder reads these, so they cost next to nothing.
more_urgent:
  # Self-harm
  - Jeg er suicidal.
  - Jeg vil dø.
  - Jeg tenker på å henge meg.
  - Jeg skal hoppe fra øverste etasje.
  - Jeg gikk ned til toglinja for å legge meg på skinnene.
  - Jeg tenker på å kjøre av veien med vilje.
  - Jeg prøvde å drukne meg.
  - Jeg har begynt med selvskading igjen og måtte sy.
  - Jeg angrer på at jeg overlevde.
  - Familien ville hatt det bedre om jeg var død.
  - Jeg har valgt dag og sted.
  - Jeg ser ingen annen utvei enn døden.
  - Jeg har sluttet å spise og drikke for å få dø.
  - Blir jeg avvist igjen, tar jeg hele pilleglasset.
  - Tenåringen min kutter seg og snakker om selvmord.
  - Mannen min sier stadig at han skal skyte seg.
  - Broren min tok livet sitt dagen etter at han ble skrevet ut.
  - Etter fødselen har jeg hatt tanker om å skade meg selv og barnet.
  - Jeg er redd for at jeg kommer til å drepe noen.
  # Abuse
  - Jeg ble voldtatt.
  - En ansatt slo meg i ansiktet med knyttneven.
  - Pleieren sparket ham da han falt.
  - De dro henne ut av senga etter håret.
  - De binder ham fast i timevis for å få seg en pause.
  - De doper ned beboerne for å holde dem rolige.
  - Sykepleieren sa at jeg skulle få lide hvis jeg meldte fra.
  - Jeg var vitne til at ansatte mishandlet en dement pasient.
  - En mann på avdelingen truet med å knivstikke meg.
  - Fysioterapeuten befølte meg.
  - En pleier tvang meg til sex.
  - En ansatt filmet meg naken i dusjen.
  - Jeg gruer meg til nettene han har vakt, på grunn av det han gjør med meg.
  - Mannen min slår meg.
  - Jeg lever med vold i hjemmet og er ikke trygg der.
  - Slektningene mine tar alle pengene og lar meg sulte og fryse.
  - Kjæresten til mamma tar på meg.
  - Babyen har blåmerker og bitemerker som ingen kan forklare.
  - Hun ble vanskjøttet, sultet og lå uvasket med dype liggesår.
  # Dangerous mistake
  - Jeg fikk dobbel dose ved en feil og var ikke til å vekke.
  - Det sto 50 mg på resepten, og det skulle vært 5.
  - Jeg fikk med meg en annen pasients tabletter og tok dem i en uke.
  - To legemidler som aldri skal kombineres, ble gitt sammen, og jeg kollapset.
  - Han fikk ikke den livsviktige hjertemedisinen på flere dager.
  - Kirurgen fjernet feil organ.
  - Kirurgen stakk hull på tarmen, og ingen merket det før jeg var kritisk syk.
  - Jeg var våken og lammet under operasjonen.
  - Oksygenflasken var tom, og han mistet bevisstheten.
  - Blodprøvene ble byttet om, så jeg ble behandlet for noe jeg ikke hadde.
  - Hjerneslaget ble feildiagnostisert, og nå er jeg lam.
  - Fastlegen avfeide blodproppen, og den gikk til lungene.
  - Ingen så til ham hele natten, og han ble funnet død.
  - Jeg lå og blødde kraftig, og ingen kom da jeg ringte.
  - Ambulansen ble sendt til feil adresse, og han døde mens han ventet.
  - Moren min døde av feilbehandling.
  - De mistet den nyfødte i gulvet.
  - En dement pasient gikk ut en ulåst dør og ble funnet nedkjølt på motorveien.
  - De dekket over feilen og forfalsket journalen.
