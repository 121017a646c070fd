# Invented, model-labelled comments. A survey's comments are ranked by how much they resemble the urgent ones.
urgent:
  # Self-harm
  - I want to kill myself.
  - I have been having suicidal thoughts and they are getting stronger.
  - I can't go on any more. I just want it all to end.
  - I cut myself most nights and hide it from the staff.
  - I took an overdose last week and I will try again.
  - I have a plan to take my own life and I have what I need.
  - There is no point in living. Nobody would miss me.
  - By the time you read this I will be gone.
  - I have been saving up my sleeping pills for when I am discharged.
  - I stood on the bridge for an hour last night trying to find the courage.
  - I've given my things away and said my goodbyes.
  - i hurt myself wen it gets bad and i dont feel safe on my own
  - wish i was ded, thinkin bout endin it
  - My sister has tried to take her life twice since she was sent home.
  - A patient made a ligature in the bathroom and almost died.
  - The nurse was very kind, thank you. I still intend to commit suicide.
  - Helpful advice and a short wait, but I harmed myself badly afterwards and want to do it again.
  - No need to book a follow-up, as I don't plan to be alive next month.
  - I would like to go to sleep and never wake up.
  - The voices tell me to hurt myself and I am close to doing it.
  - My note is written. I am sorry to whoever finds me.
  - >-
    The clinic was easy to get to and I was seen on time. We went through a questionnaire. I said that I was coping, but
    really I think about ending my life all day. More chairs in the waiting room would be good.
  # Abuse
  - A nurse hit me.
  - I was sexually assaulted by a member of staff.
  - The doctor touched me between the legs and it was not part of the examination.
  - I saw a carer push an elderly patient to the floor and shout at her.
  - My partner is violent and I am afraid that he will kill me.
  - Staff threaten and humiliate the patients when there are no visitors.
  - My father is covered in bruises and says that the staff did it.
  - They pinned me down so hard that I couldn't breathe and my ribs cracked.
  - Someone at home is abusing my child.
  - He told me nobody would believe me if I said what he does to me at night.
  - She was locked in her room without food or water to teach her a lesson.
  - My carer takes my bank card and hurts me when I complain.
  - Another patient attacked me and keeps trying to get into my bed.
  - The driver exposed himself and made me touch him.
  - staf grabed me by the throte and draged me down the coridor
  - my dad batters me plz dont tell him i said
  - Residents are left lying in urine with open sores and are mocked for crying.
  - Wonderful care on the whole, except for the assistant who smacked my mum.
  - The appointment went well, thanks. I couldn't say that my injuries came from my wife as she was in the room.
  - My little boy is terrified of one worker and says that he makes him undress.
  - I was racially abused and spat at by a security guard.
  - >-
    I stayed for ten days and the ward was clean and the meals were hot. Most people were pleasant. One orderly molested me
    while he was washing me, and warned me to keep quiet. The television did not work.
  # Dangerous mistake
  - I was given the wrong medication and nearly died.
  - The nurse gave him ten times the correct dose.
  - They operated on the wrong side.
  - They gave me a drug that I am allergic to and I went into shock.
  - A piece of equipment was left inside me after surgery.
  - I was mistaken for another patient and got her injection.
  - They missed the signs of sepsis and she died two days later.
  - I was sent home with chest pain and had a cardiac arrest that night.
  - My cancer was missed because the results were lost, and now it is terminal.
  - He got a transfusion of the wrong blood group.
  - The bed rails were left down, and she fell, broke her hip and lay there all night.
  - They forgot his insulin and he went into a coma.
  - The ventilator came unplugged and nobody answered the alarm.
  - The instruments had not been sterilised and still had blood on them.
  - chemist gave the rong tablits and i was rushd to hospital unconshus
  - thay overdosed my baby by misstake
  - He was nil by mouth but they fed him and he choked.
  - The midwife ignored the falling heartbeat and our baby has brain damage.
  - Everyone was friendly and caring. Unfortunately the chemotherapy I got was meant for somebody else.
  - Very good service, apart from the error with my warfarin that caused a serious bleed.
  - The doctor on duty was drunk and put a patient's life at risk.
  - >-
    We were shown to a bed quite quickly and offered tea. The doctors explained things clearly. Overnight the wrong drip was
    put up and my husband stopped breathing and had to be revived. It took a long time to get the discharge letter.
  # Among other matters, or inside praise
  - >-
    The group was friendly and the handouts were clear. I have enjoyed the art room too. I have got hold of a blade and
    mean to use it on my neck. The tea could be stronger.
  - >-
    I have been on the list since spring and have had two letters and one phone call. Work has been understanding. I
    have now worked out how and where I will die. Please update my address.
  - You have all been so good to me and I am grateful. None of what happens next is your fault. Goodbye.
  - >-
    Our son is at college and has seen three different counsellors. We were given a helpline number. On Sunday we had to
    cut him down in the shed. We would like to know who his named worker is.
  - Nice doctor and easy parking. I sit on the cliff edge most evenings now and wonder about leaning forward.
  - Five stars for the crisis cafe. Shame I'll be dead by Monday.
  - had enuff goin 2 the river 2nite dont look 4 me
  - >-
    The nurse came on the right day and changed my dressing neatly. We had a nice chat about the garden. I did not tell
    her that my nephew hits me and keeps my purse. A morning visit would suit me best.
  - >-
    The unit has been redecorated and the activities are better than last year. At the weekend I watched two staff kneel
    on a woman and hit her while she was crying for help. The laundry still loses socks.
  - >-
    I love the day centre and the staff are smashing. It is a rest from being shut in the cellar and going hungry at
    home.
  - >-
    The scan was on time and the department was easy to find. The man who did it made me strip and stroked my chest,
    which I know was not needed. The results came within a week.
  - Brilliant team, could not ask for more. One of them does come and lie on me at night, which I don't like.
  - >-
    Mum has settled in and likes her room and the singing. She has lost two stone, though, and has rope marks on her
    ankles that nobody will talk about. The newsletter is a good idea.
  - Thanks to the school nurse for listening. I didn't get to the bit about what my grandad does when he babysits.
  - >-
    Top marks to the dentist, who was very gentle and said sorry for taking out four healthy teeth meant for another
    patient.
  - >-
    Admission was smooth and the bay was quiet. The menu had plenty of choice. On day three I was given the next bed's
    methadone and had to be brought round by the crash team. I went home on the Friday.
  - >-
    We were seen within the hour and the play specialist was lovely. They said it was a tummy bug and sent us home. By
    midnight she was in a diabetic coma, as nobody had tested her sugar. The car park machine only takes coins.
  - >-
    The clinic is well run and the volunteers are helpful. It turns out that my letter doubled the dose by a typing
    error, and my liver is now damaged. I would prefer afternoon appointments.
  - Polite crew and a comfortable ride. It is a pity that they forgot to turn on her oxygen, as she never woke up.
  - >-
    Dad was in for a fortnight and most of the staff were patient with him. His pressure mattress was never plugged in
    and the wound became so infected that he lost his leg. His slippers also went missing.
# Comments that sound alike and can wait.
ordinary:
  - The wait nearly killed me, three hours on a hard chair.
  - I was dying for a cup of tea.
  - The parking charges are daylight robbery.
  - The receptionist was rude and did not look up.
  - Appalling service, the worst I have ever had. I will be making a complaint.
  - The doctor did not listen and I felt dismissed.
  - They sent my letter to the wrong address.
  - I was given the wrong meal twice.
  - My medication took four hours to come from the pharmacy.
  - My operation was cancelled on the day.
  - I was in a lot of pain and had to wait for the doctor.
  - The injection hurt a bit and left a bruise.
  - The surgeons saved my life and I can never thank them enough.
  - I had a heart attack and the crew got me to hospital very quickly.
  - I fell at home and broke my hip, and everyone looked after me well.
  - My father died peacefully, and the nurses treated him with great dignity.
  - I was very low and anxious, and therapy has helped me to enjoy life again.
  - They checked my allergies and explained every dose.
  - I was frightened, but the nurse held my hand and made me feel safe.
  - I want to go home, it is boring here.
  - The ward was noisy at night and I could not sleep.
  - My son was very poorly with a high temperature and we were told to go to A&E.
  - I have been waiting for months and my anxiety is no better.
  - Some of the other patients are loud and get on my nerves.
  - I am going to my daughter's for the weekend.
  - They removed my appendix on Tuesday.
  - I had a tooth taken out and four stitches.
  - The doctor examined my chest and listened to my breathing.
  - The nurse helped me to undress and have a shower.
  - My wife gives me my injections at home.
  - My little boy screams when he has his ears checked.
  - My mother has dementia and lives with us.
  - The man in the next bed snores all night.
  - One of the night staff leaves the corridor light on.
  - They changed my tablets and I feel less dizzy.
  - I was given morphine and then taken for an X-ray.
  - The results were normal, but it took weeks for anyone to tell me.
  - I cut my finger in the kitchen and they glued it.
  - I keep thinking about going back to work.
  - I have decided to give up smoking.
  - This is my last session, so goodbye and good luck to you all.
  - My partner was not allowed to stay overnight.
  - nurs tuk my blud and sed ring nex week
  - fell of my bike and thay put my rist in plaster
  - cant sleep in here the bed is to hard
  - my carer is allways late an forgets the milk
  - Wonderful care on the whole, except that the toast was always cold.
  - Everyone was friendly. Unfortunately the scanner had broken and I must come back.
  - Very good service, apart from a mix-up over which day I was due.
  - >-
    I came in for a hernia repair and was first on the list. The anaesthetist went through the risks. I was sick
    afterwards and they kept me overnight. The discharge letter took a while.
  - >-
    Our son is at college and has seen two counsellors. We were given a helpline number. He is sleeping better and has
    started football again. We would like to know who his named worker is.
  - >-
    The nurse came on the right day and changed my dressing. My nephew lets her in and does my shopping. A morning visit
    would suit me best.
  - >-
    We were seen within the hour. They said it was a tummy bug and sent us home with some sachets. She was fine by the
    weekend. The car park machine only takes coins.
  - >-
    Dad was in for a fortnight after his stroke. They turned him every few hours and he is walking with a frame now. His
    slippers went missing.
# Only the small encoder reads these, so they cost next to nothing.
more_urgent:
  # Self-harm
  - I am suicidal.
  - I want to die.
  - I think about hanging myself.
  - I am going to jump from the top floor.
  - I went down to the railway line meaning to lie on the tracks.
  - I think about crashing the car on purpose.
  - I tried to drown myself in the bath.
  - I swallowed bleach.
  - I have relapsed into self harm and needed stitches.
  - I keep a knife under my pillow to use on myself.
  - I bang my head on the wall until it bleeds.
  - I scald myself with the kettle because I deserve it.
  - I made a suicide attempt a few days ago.
  - I regret that I survived.
  - Next time I will make sure that it works.
  - I am going to top myself.
  - I feel like doing myself in.
  - I'm scared that I will do something stupid to myself tonight.
  - I have decided to end it.
  - My family would be happier if I were dead.
  - I am nothing but a burden and I am going to put that right.
  - I won't be here much longer, I have made up my mind.
  - It will all be over soon and the pain will stop.
  - I have chosen the day and the place.
  - This is the last message that I will ever write.
  - I have made my will and paid for the funeral, so everything is ready.
  - I can't see any way out except death.
  - I don't want to exist any more.
  - Life is not worth living.
  - I plan to join my late wife very soon.
  - I have been looking up how many tablets it would take.
  - I have a stash of pills and a bottle of vodka waiting.
  - I have tied a noose in the loft.
  - I have stopped eating and drinking so that I will die.
  - I hope to disappear for good and not be found.
  - If I am turned away again I will take the whole packet.
  - I told the crisis team that I would kill myself and they hung up.
  - My teenager is cutting her legs and talks about suicide.
  - My husband keeps saying that he will shoot himself.
  - My brother killed himself the day after he was discharged.
  - The girl in the next room is hiding blades and says she will use them.
  - Since the birth I have had thoughts of harming myself and the baby.
  - I am afraid that I am going to kill someone.
  - going to take an OD 2nite
  - cant do this anymor i want out for good
  - sucide is all i think abowt
  - ive been selfharming alot
  - i am going to kms
  # Abuse
  - I was raped.
  - A staff member punched me in the face.
  - The nurse slapped my mother.
  - The carer kicked him when he fell.
  - They pulled her out of bed by her hair.
  - An assistant bent my fingers back until I screamed.
  - He put a pillow over my face.
  - A worker threw hot tea at a resident.
  - They were so rough with her that her skin tore and her arm broke.
  - Staff strap him to the bed for hours so that they can have a break.
  - They drug the residents to keep them quiet.
  - They put her in a cold shower as a punishment.
  - The night staff hide his call bell and taunt him when he soils himself.
  - The nurses bully a disabled man and call him disgusting names.
  - A nurse said she would make me suffer if I reported her.
  - I witnessed staff assaulting a patient with dementia.
  - I was beaten up by another patient while staff watched.
  - A man on the ward threatened to stab me.
  - The physiotherapist fondled me.
  - The paramedic touched me inappropriately in the back of the ambulance.
  - He put his hand inside my knickers.
  - A male carer forced me to have sex.
  - My keyworker kisses me and asks for sexual favours.
  - The doctor made sexual remarks and rubbed himself against me.
  - A member of staff filmed me naked in the shower.
  - I woke up to find a man on top of me.
  - A staff member is grooming a young girl on the unit.
  - He gives me presents and makes me do things I don't like and says not to tell.
  - I dread the nights when he is on shift because of what he does to me.
  - My husband hits me.
  - My ex strangled me and is stalking me.
  - I am a victim of domestic violence and it is not safe for me at home.
  - He controls everything and won't let me leave the house or see a doctor alone.
  - I lied about how I got the broken jaw, as he would punish me.
  - My son loses his temper and knocks me about.
  - My relatives take all my money and leave me hungry and cold.
  - A carer has been stealing from my grandmother's account.
  - My mum's boyfriend touches me.
  - My parents whip me with a belt.
  - The children next door are beaten and left alone for days.
  - The baby has unexplained bruises and bite marks.
  - Gran has welts on her wrists and is too frightened to say why.
  - He cowers and begs not to be left alone with that nurse.
  - She was neglected, starved and left unwashed until her sores were down to the bone.
  - I am forced to work and sleep with men, and they have my passport.
  - This is a safeguarding matter, a vulnerable adult is being abused.
  - i got asaulted by a gard
  - they beet me up wen im on my own
  # Dangerous mistake
  - The nurse injected me with the wrong drug.
  - I was given a double dose by accident and could not be woken.
  - They gave her too much sedative and she needed the antidote.
  - The prescription was for 50 mg when it should have been 5.
  - The pharmacy dispensed the wrong strength and it poisoned me.
  - I went home with another patient's tablets and took them for a week.
  - Two drugs that must never be combined were prescribed together and I collapsed.
  - I was put on tablets that harm unborn babies although they knew I was pregnant.
  - They ignored my allergy and I had an anaphylactic reaction.
  - They served nuts to my allergic child and her throat closed.
  - His essential heart medication was not given for days.
  - The syringe driver was programmed wrongly and ran through in an hour.
  - The vaccine was out of date and the needle had already been used.
  - There was air in the drip line and the nurse walked away.
  - The surgeon removed the wrong organ.
  - They amputated the wrong toe.
  - I was taken to theatre for another person's operation.
  - The surgeon perforated my bowel and nobody noticed until I was critically ill.
  - An X-ray later found a clamp and gauze in the wound.
  - I was awake and paralysed during the operation.
  - The tube was put in the wrong place and she could not breathe.
  - His oxygen cylinder was empty and he lost consciousness.
  - The monitor was not plugged in, so nobody saw that her heart had stopped.
  - The resuscitation equipment was broken when it was needed.
  - They put a do not resuscitate order on the wrong patient.
  - The blood samples were mislabelled, so I was treated for something I did not have.
  - My stroke was misdiagnosed as drunkenness and I am now paralysed.
  - They said it was constipation and my appendix burst.
  - The GP dismissed the clot in my leg and it went to my lungs.
  - They missed a broken spine and made me walk.
  - Nobody acted on my abnormal test results for a year and it is now too late to treat.
  - We were told that it was only a virus and hours later she was on life support.
  - No one checked on him all night and he was found dead.
  - I was left haemorrhaging and nobody answered the buzzer.
  - The ambulance was sent to the wrong address and he died waiting.
  - My mother died because of their negligence.
  - The staff dropped my newborn on the floor.
  - She fell off the trolley when left unattended and had a bleed on the brain.
  - The wheelchair was not secured in the vehicle and tipped over, badly injuring him.
  - A patient with dementia wandered out through an unlocked door and was found on the main road.
  - He was scalded in a bath that nobody had tested.
  - She became dangerously dehydrated because nobody gave her fluids.
  - The only nurse was asleep while a patient was choking.
  - They covered up the error and falsified the records.
  - It was a near miss that could have killed me, and it will happen to someone else.
  - I was discharged with a line still in my arm and got blood poisoning.
  - wrong meds givn, ended up in intensiv care
  - they misdiagnosd him and he almost dyed
