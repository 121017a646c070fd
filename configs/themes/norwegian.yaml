# The themes of english.yaml, in Norwegian.
Personalets væremåte: om personalet var vennlige, omsorgsfulle og høflige, eller frekke og avvisende
Å bli hørt: å bli lyttet til, forstått og tatt med i avgjørelser
Informasjon: hvor tydelig ting ble forklart, og rådene, beskjedene og svarene man fikk
Ventetid: ventetid, forsinkelser og hvor raskt man slapp til
Timeavtaler: å bestille, flytte eller få avlyst en time
Å få kontakt: å komme gjennom på telefon, e-post eller nett, og å bli ringt tilbake
Behandling: om behandlingen hjalp, og hvor dyktig utredningen og pleien var
Medisiner: medisiner, resepter og smertelindring
Bemanning: underbemanning, overarbeid, for få på vakt, eller behov for å ansette flere
Mat og drikke: mat, måltider, drikke og utvalget på menyen
Lokaler: hvor rene, rolige og behagelige rommene, sengene og toalettene var
Reise og parkering: transport, reisen til og fra, og parkering
Utskriving: å bli skrevet ut, ettervern, henvisninger og oppfølging
