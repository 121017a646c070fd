# Themes of patient experience. Each line is a name, as the pages show it, and what a comment on that theme speaks of.
Staff manner: whether staff were kind, friendly, caring and polite, or rude and dismissive
Being listened to: being listened to, understood and involved in decisions
Information: how clearly things were explained, and the advice, updates and answers that were given
Waiting: waiting times, delays, and how quickly one was seen
Appointments: booking, changing or cancelling an appointment
Getting in touch: getting through by phone, email or online, and being called back
Treatment: whether the treatment helped, and the skill shown in diagnosis and care
Medicines: medication, prescriptions and pain relief
Shortages: understaffed, overworked, not enough nurses, or a need to employ more
Food and drink: food, meals, drinks and the choice on the menu
Surroundings: how clean, quiet and comfortable the rooms, beds and toilets were
Travel and parking: the journey, taxi or patient transport, and the car park
Discharge: being discharged, aftercare, referrals and follow-up
