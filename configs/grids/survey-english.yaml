# One prompt for answers to a patient survey. docs/annotating.md says how `annotate` learns from it.
classes:                       # each with the other spellings that count as it, in any letter case
  positive: [pos]
  negative: [neg]
  neutral: [neu, neut]
  mixed: [mix]
binary: [positive, negative]
polarity: {both: mixed, none: neutral, intensities: [slight, standard, strong]}
meanings:                      # for whoever fills in a review sheet
  positive: Praises something, or has nothing to complain of.
  negative: Complains, or asks for something to be better.
  neutral: Neither praises nor complains.
  mixed: Both praises and complains.

templates:
  survey: |-
    A hospital survey asked: "{question}"
    The patient answered: "{text}"
    How does the patient feel about the service: positive, negative, mixed or neutral?
default_question: What did you think?

abbreviations: [approx, appt, dept, dr, e.g, i.e, mr, mrs, ms, prof, st, vs]   # their full stop ends no sentence

# Invented, model-labelled answers, by question and class. They teach the classes before people have labelled anything.
calibration_answers:
  What did you think?:
    positive:
      - Excellent from start to finish.
      - I came away feeling much better than I had expected.
      - A small place, run with real skill.
      - It is rare to meet people who take such care over the details.
      - The information was clear enough to be useful.
      - They never made me feel like a burden.
      - Funny, moving and well worth the time.
      - Fine.
    negative:
      - A dreadful experience that I hope never to repeat.
      - It felt rushed and impersonal.
      - I left with more questions than I came with.
      - Not what I had hoped for.
      - The whole system seems designed to wear you down.
      - The same tired answers, over and over.
      - It goes on far too long and leads nowhere.
      - The wait was rather long.
    neutral:
      - This was my second visit.
      - It is a large building near the station.
      - I have no opinion on that.
      - They asked some questions and took notes.
      - The course is meant for people who have recently had surgery.
      - Some people stay for a day, and others for a week.
      - It tells of a family who move to the coast.
      - It was about what one would expect.
    mixed:
      - A long wait, though worth it in the end.
      - Some days were good and some were awful.
      - Although the place is shabby, the people are friendly.
      - Well meant, but badly organised.
      - It started badly and got a lot better.
      - Not perfect, but there is much to be grateful for.
      - Handsome to look at, if rather empty.
      - Good advice, delivered in a hurry.
  What was good about your care?:
    positive:
      - Everything
      - The nurses.
      - being listened to
      - Seen quickly
      - The exercises and the advice on my diet.
      - Somebody came to my house, so I did not have to travel.
      - Clean, and the food
      - They explained what would happen next.
    negative:
      - Nothing
      - Not a lot.
      - Going home.
      - I can't think of one good thing, I was ignored for days.
    neutral:
      - Not sure
      - I have only been once, so it is too early to say.
      - Blood test
    mixed:
      - The day staff were lovely, the night staff were not.
      - The doctor was thorough but I waited three hours to see her.
      - Some of the groups helped, others were a waste of time.
  What could we have done better?:
    positive:
      - Nothing
      - Nothing at all, keep it up.
      - I can't think of anything.
      - No complaints
      - You couldn't have done more.
      - All good thank you
      - None
      - The team were wonderful and I was very happy with it.
    negative:
      - Parking
      - More staff at night.
      - Shorter waits.
      - Answer the phone
      - Better food, and more choice of it.
      - Listen to what patients tell you.
      - It would help to be told when there is a delay.
      - I sat in a corridor for five hours and nobody came.
    neutral:
      - Don't know
      - I can't remember much of it.
      - That is for you to decide.
    mixed:
      - The care was first class, I only wish it had come sooner.
      - Staff are great but there are not enough of them.
      - Nothing really, apart from the noise at night.
  Why did you give that answer?:
    positive:
      - Kind, prompt and professional.
      - Very satisfied
      - I could not fault it.
      - They arrived within minutes and calmed my husband down.
      - Always on time and helpful.
    negative:
      - Nobody told me what was going on.
      - My letter went missing and no one apologised.
      - I was promised a call back and I am still waiting.
      - Too many questions before I got any help.
      - The seats are very uncomfortable for a long journey.
    neutral:
      - My son filled in the form for me.
      - I fell in the garden and my neighbour rang for help.
      - I did not use this service.
      - I was asked to.
    mixed:
      - The nurses were lovely, but the food was poor.
      - It took hours for anyone to come. When they did they were brilliant.
      - A bit of a delay, but I know how busy they are.
      - The treatment worked, but I would not want to go through it again.

# Invented, model-labelled parts of comments. They teach the encoder the sentiment on each theme.
clauses:
  positive: [
    gentle nurses, a patient doctor, cheerful staff, the porter was a gem, I felt heard, they asked what I wanted,
    plain answers, a useful leaflet, kept up to date, hardly any wait, a fast response, bang on time, easy to book,
    a time that suited me, they rang straight back, got through first time, a skilled surgeon, the therapy helped,
    my pain was controlled, tablets ready on time, plenty of nurses, delicious food, a warm meal, fresh sandwiches,
    a good menu, a clean room, a peaceful night, comfy chairs, bright and airy, a smooth journey, free parking,
    a well planned discharge, they checked on me afterwards
  ]
  negative: [
    grumpy nurses, a curt doctor, cold and unfriendly staff, the porter was rough, I felt ignored, they talked over me,
    vague answers, too much jargon, left in the dark, an endless wait, a slow response, two hours late, hard to book,
    they moved the date again, nobody rang back, stuck on hold, a wrong diagnosis, the therapy was useless,
    left in pain, the wrong tablets, too few nurses, bland food, the dinner was cold, cold tea, stale sandwiches,
    tiny portions, a grubby room, a sleepless night, hard chairs, hot and stuffy, a cold ward, a smelly bathroom,
    a bumpy journey, expensive parking, a rushed discharge, no follow-up
  ]
