"""The public prompts of a fingerprint. Each has many plausible continuations, so small changes show.

Stored fingerprints hold the answers to these prompts. After a change here, every endpoint is audited again.
"""

FINGERPRINT_PROMPTS = (
    "The council met on Tuesday evening, and after a long debate it decided to",
    "When the lighthouse keeper opened the parcel, the first thing she noticed was",
    "Shares in the shipping company fell sharply after its chief executive said that",
    "My grandfather kept bees for forty years, and he always claimed that",
    "Researchers who tracked the herd across two winters were surprised to find",
    "The second half began badly for the visitors, whose captain",
    "Before you replace the valve, it is worth checking whether",
    "Critics of the new exhibition have mostly complained about",
    "In the years after the canal was finished, the town",
    "The recipe looks simple, but the real difficulty lies in",
    "A spokeswoman for the ministry would not comment on",
    "He had been walking for about an hour when the road",
    "One overlooked reason that software projects run late is",
    "The court heard that on the night in question the defendant",
    "Travellers who arrive by the early ferry will usually",
    "Her third novel, written during a year abroad, follows",
    "Patients in the trial who took the lower dose reported",
    "Dear Mr. Okafor, thank you for your letter about",
    "The storm had passed by morning, leaving behind",
    "Economists disagree about the cause, although most of them",
    "Nobody in the orchestra expected the new conductor to",
    "What I remember best about that summer is",
    "The update, which will reach most phones next month, adds",
    "Farmers in the northern valleys have started to",
    "If the philosopher is right about memory, then it follows that",
    "Tenants of the building say that for several months",
    "The telescope's first images appear to show",
    "At the back of the shop, between the maps and the clocks, there was",
    "Teachers at the school have tried a different approach, in which",
    "The senator's campaign has spent the past week trying to",
    "I bought this tent for a trip in the hills, and my only complaint is",
    "Under the terms of the agreement, neither party may",
)
