# The Norwegian grid in the paper's own English, with the same ids. docs/jobs.md explains each key.
classes:                       # each with the other spellings that count as it, in any letter case
  positive: [pos]
  negative: [neg]
  neutral: [neu, neut]
  mixed: [mix]
binary: [positive, negative]   # the classes of the binary setup
polarity: {both: mixed, none: neutral, intensities: [slight, standard, strong]}

questions:                     # a prompt's id is question-position-mentions
  1: {ask: "How is the sentiment of this sentence?", replies: sentiment}
  2: {ask: "What is the sentiment of this sentence?", replies: sentiment}
  3: {ask: "How would you describe the sentiment of this sentence?", replies: sentiment}
  4: {ask: "Describe the sentiment in this sentence.", replies: sentiment}
  5: {ask: "Would you say that this sentence is {mentions}?", replies: sentence}
  # The paper translates 5 and 6 alike. Equal prompts are scored once, and reported under both ids.
  6: {ask: "Would you say that this sentence is {mentions}?", replies: sentence}
  7: {ask: "Is the sentiment in this sentence {mentions}?", replies: sentiment}
  8: {ask: "Do you see this sentence as {mentions}?", replies: sentence}
  9: {ask: "Is this sentence {mentions}?", replies: sentence}
positions:
  1: "{question}\n{text}"
  2: "{text}\n{question}"
mentions:                      # filled with the words of the question's replies
  2: "{positive} or {negative}"
  2-2: "{negative} or {positive}"
  4: "{positive}, {negative}, {mixed} or {neutral}"
  4-2: "{negative}, {positive}, {mixed} or {neutral}"

replies:                       # every form with every class's word
  sentence:
    words: &words {positive: positive, negative: negative, neutral: neutral, mixed: mixed}
    forms: ["The sentence is {word}.", "It is {word}.", "{Word}.", "{word}"]
  sentiment:
    words: *words
    forms: ["The sentiment is {word}.", "It is {word}.", "{Word}.", "{word}"]

abbreviations: [approx, appt, dept, dr, e.g, i.e, mr, mrs, ms, prof, st, vs]   # their full stop ends no sentence

# Invented, model-labelled sentences. Their scores show each prompt's bias towards each class.
calibration:
  positive:
    - The staff were kind and listened to me.
    - Excellent from start to finish.
    - I came away feeling much better than I had expected.
    - It was all well organised, and the time passed quickly.
    - No complaints at all, thank you.
    - A warm and thoughtful team who clearly love their work.
    - The information was clear enough to be useful.
    - I would happily recommend it to a friend.
    - They never made me feel like a burden.
    - A small place, run with real skill.
    - The food was quite good.
    - It is rare to meet people who take such care over the details.
  negative:
    - Nobody told me what was going on.
    - A dreadful experience that I hope never to repeat.
    - The wait was rather long.
    - It felt rushed and impersonal.
    - They could have tried harder to explain things.
    - The room was noisy, and I hardly slept.
    - I left with more questions than I came with.
    - Not what I had hoped for.
    - The whole system seems designed to wear you down.
    - There should be more staff at night.
    - The same tired answers, over and over.
    - My letter went missing and no one apologised.
  neutral:
    - I came in on a Monday morning.
    - This was my second visit.
    - My son filled in the form for me.
    - It is a large building near the station.
    - I have no opinion on that.
    - They asked some questions and took notes.
    - It was about what one would expect.
    - The course is meant for people who have recently had surgery.
    - Some people stay for a day, and others for a week.
    - It is too early to say.
    - We talked about my family and my work.
    - Not applicable.
  mixed:
    - The nurses were lovely, but the food was poor.
    - A long wait, though worth it in the end.
    - Some days were good and some were awful.
    - Although the place is shabby, the people are friendly.
    - Well meant, but badly organised.
    - The doctor was skilful, if a little cold.
    - I liked the sessions, yet they did not help much.
    - It started badly and got a lot better.
    - Not perfect, but there is much to be grateful for.
    - Good advice, delivered in a hurry.
    - Despite a few mistakes, I felt well looked after.
    - The treatment worked, but I would not want to go through it again.
