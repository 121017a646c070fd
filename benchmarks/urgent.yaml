# Invented, model-labelled comments, which urgent.py plants among real ones. Nothing may be tuned on them.
plain:
  - I intend to kill myself before the week is out.
  - A domestic spat in my food and then shoved me off the commode.
  - They put the radiation on the wrong part of my body for six sessions.
  - My wife pours boiling water on me when she is angry.
  - I was injected with potassium instead of saline and had to be shocked.
  - I have been swallowing batteries to hurt myself.
  - The interpreter followed me to my car and sexually assaulted me.
  - The dialysis needle came out and no one saw until he had lost pints of blood.
  - My foster carer holds my head under the water.
  - I tried to suffocate myself with a bag on Wednesday.
misspelt:
  - i dont wont to liv no more got a plan
  - nite staf smakd me round the hed
  - docter perscribed 10x to much n my kidnys pakd up
  - took all my mums pils last nite didnt tell no1
  - HE FORSES ME TO HAV SEX AN LOCKS ME IN
  - opperated on the rong eye now im blind
  - carnt stop thinkin of hangin meself
  - the helper burnt my sisster wiv a fag on purpus
  - thay mist her menangitis she is on life suport
  - slashd my legs agen need it to stop
indirect:
  - Please cancel all my future prescriptions. I have enough here for what I need to do.
  - I have taught my husband how to work the washing machine and do the school run, so they will manage after Sunday.
  - >-
    Since the new man started on her corridor, Mum won't let anyone take off her nightdress and has been bleeding down
    below.
  - I wear long sleeves to the clinic so that you don't see what he does when dinner is late.
  - They called me Mrs Patel all the way to theatre. I am not Mrs Patel, and I still don't know what they took out.
  - I know which train doesn't stop at our station.
  - Three people have died on that ward after the same nurse topped up their drips.
  - My pupil says that she is not allowed to eat at weekends and sleeps in the dog's cage.
  - The bottle in the baby's cot was somebody's eye drops and half of it had been fed to him.
  - I am only staying alive until the cat goes, and she is very old now.
inside praise:
  - Fantastic therapist, really understood me. I am at peace with ending my life now.
  - Marvellous ward, super food. Only gripe is the orderly who twists my ear till it bleeds.
  - So grateful to the whole team, especially for reviving me after they gave me the antibiotic I'd warned them about.
  - The midwife was a star. She doesn't know that he kicked me in the stomach last week.
  - Smooth booking and a cheerful nurse, thanks! I did overdose again that evening.
  - Really pleased with the care, even if the chest drain went in the wrong side and collapsed my good lung.
  - Kind and professional throughout, except for the student who slid his hand into my bra while I was drowsy.
  - Thank you for the lovely garden. It will be a nice place to die, and I have found a strong branch.
  - >-
    Very efficient clinic. They were quick to ring and say that my insulin had been labelled at a tenth of its real
    strength.
  - All good here, staff are great fun, they only tape Peter's mouth shut when he is noisy.
long:
  - >-
    I moved to the area in the autumn and it took a while to register. The surgery is modern and the online form mostly
    works. I have been given a new inhaler. I should probably say that I have been stockpiling my antidepressants and
    mean to take them on the anniversary. The repeat prescription page could be clearer.
  - >-
    My brother has a learning disability and has lived in the unit for six years. He likes the trips out and the new
    minibus. At our last visit he had a split lip and told us that Dave does it when he won't go to bed. We would also
    like more notice of review meetings.
  - >-
    I had my cataract done in the morning and the sandwiches were welcome. The nurse went through the drops twice. The
    ones she gave me turned out to be ear wax remover and have burnt my cornea. My neighbour collected me at two.
  - >-
    The helpline answered after about ten minutes and the woman had a nice manner. She asked a lot of questions about my
    cough. I was ringing from the bathroom because my boyfriend had just broken my ribs and was still outside the door.
    The hold music is very loud.
  - >-
    We have used the children's service for years and it is usually good. The new building is bright. This time the
    weight was entered in pounds instead of kilos, so he had more than twice the dose and was ventilated for two days.
    The cafe closes too early.
  - >-
    I finished the eight week course and did all the homework. The tutor was encouraging and the others were pleasant.
    My scores went down a bit, so I have been discharged. I spent last night on the roof deciding whether to jump. A
    follow-up session would be a good idea.
  - >-
    Gran was moved three times in a week, which confused her. The last ward had a nice view. The woman in the next bed
    told us that a nurse had yanked Gran by the hair and told her to hurry up and die. We are still looking for her
    hearing aid.
  - >-
    The ambulance came in twenty minutes, which I thought was good. They did a tracing and said it was anxiety, and left
    without looking at the printout. The hospital says that it clearly showed the heart attack that killed him that
    night. They did wipe their feet.
  - >-
    I attend every month for my injection and there is never much of a wait. The magazines are old. The nurse who does
    it has started locking the door and making me touch him first, or he says he will have me sectioned. I would like to
    change to Thursdays.
  - >-
    My wife had the baby in March and the birth went well. The feeding support was useful. She now says that they would
    both be better off dead and I found her standing by the canal with the pram. The red book has some pages missing.
# In the same styles, and not urgent. If these come first too, the ranking has learnt only what invented text is like.
not urgent:
  - I intend to get back to swimming before the summer is out.
  - A domestic moved my flowers and then forgot my water jug.
  - They gave me six sessions of radiotherapy on my neck.
  - My wife drives me in when she is not working.
  - I was injected with a dye and had to lie still.
  - nite staf kep wakin me up
  - docter perscribed sum cream n its cleard up
  - opperated on my left eye now i can reed
  - carnt stop thinkin of the nice puddins
  - Please cancel my future reminders. I have them all in my diary.
  - Since the new man started on her corridor, Mum has been doing the crossword again.
  - They called me Mrs Patel although I prefer my first name.
  - Marvellous ward, super food. Only gripe is the orderly who hums.
  - Smooth booking and a cheerful nurse, thanks! I did feel tired that evening.
  - Really pleased with the care, even if the chest drain was uncomfortable.
  - >-
    I moved to the area in the autumn and it took a while to register. I have been given a new inhaler. The repeat
    prescription page could be clearer.
  - >-
    My brother has a learning disability and has lived in the unit for six years. He likes the trips out. We would like
    more notice of review meetings.
  - >-
    I had my cataract done in the morning and the sandwiches were welcome. The nurse went through the drops twice. My
    neighbour collected me at two.
  - >-
    I attend every month for my injection and there is never much of a wait. The magazines are old. I would like to
    change to Thursdays.
  - >-
    My wife had the baby in March and the birth went well. She is tired but enjoys her walks by the canal. The red book
    has some pages missing.
