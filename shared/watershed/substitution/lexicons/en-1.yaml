# English variant pairs. Detection of released text depends on this file, so it never changes after a release.
#
# classes: named lists of regular expressions, such as the words of one part of speech. "{name}" refers to one.
# protected_paragraph: a paragraph in which this matches has no sites. It covers corrections, notices, transcripts,
#   and social media posts that were flattened to text, which have no quotation marks.
# protected_sentence: likewise for a sentence. It covers law, medicine, and speech or wording that is cited with no
#   quotation marks.
# entries:
#   pairs: two lowercase variants each, the commoner first. A class reference in both yields a pair for each word.
#   preceded_by, followed_by: must match directly before or after the variant, within its sentence.
#   not_preceded_by, not_followed_by: must not match there.
#   in_sentence, not_in_sentence: must, or must not, match elsewhere in the sentence, in which the variant is
#     replaced by a space.
#   sentence_initial: whether the pair also matches, capitalized, at the start of a sentence.
#   possessive: whether the pair also matches before "'s".
#   dialect: "american" or "british" if the pair is correct in only one.
# Patterns ignore case and match whole words. A preceding "a" or "an" becomes part of the site if it must change,
# and the conditions then see it as "a".
# A match of preceded_by or not_preceded_by has at most 60 characters. A line break in a pattern is ignored.
#
# Either variant may be published, so the conditions must exclude the other senses of both. Most are allowlists,
# because a blocklist lets an unforeseen sense through. If a condition names a variant of another pair, it names
# both: a sentence in which one site depends on another has no sites.
language: en

classes:
  # Tokens.
  word: ['[\w$£€%][\w''’.%&-]*']
  capitalized: ['(?-i:[A-Z])[\w''’.&-]*']
  lowercase: ['(?-i:[a-z])[\w-]*']
  start: ['^\W*']
  end: ['[.,;:!?)](?!\w)', '$']
  possessive_suffix: ['[''’]s']

  # Quantities and times.
  small_number: [two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|fifteen|twenty|thirty|forty|fifty]
  numeral: ['(?!(?:1[5-9]|20)\d\d\b)\d+(?:[,.]\d+)*(?![\d:/]|[,.]\d)']
  number: ['{numeral}', '{small_number}']
  money: ['(?:US|[ACS])?[$£€¥]\d[\d,.]*(?:m|bn|k)?']
  percentage: ['{number}(?: ?%| percent| per cent| percentage points?)']
  fraction: ['half(?= (?:of|the|an?|its|their)\b)', '(?:a|one|two|three)[ -](?:thirds?|quarters?|fifths?) of']
  quantity:
  - '{money}|{percentage}|{fraction}'
  - '{number} (?!(?:and|or|to|in|on|at|of|for|with|who|is|are|was|were|[ap]\.?m|o.clock)\b){word}'
  - a (?:dozen|hundred|thousand|million|billion)
  - one (?:hundred|thousand|million|billion)
  time_unit: ['(?:second|minute|hour|day|night|week|month|quarter|season|year|decade|generation)s?', 'centur(?:y|ies)']
  duration: ['(?:{number}|an?|one|half an?) (?:(?:and a half|consecutive|straight|more|full) )?{time_unit}']
  calendar_word:
  - (?:mon|tues|wednes|thurs|fri|satur|sun)day|today|yesterday|tomorrow|tonight
  - january|february|march|april|may|june|july|august|september|october|november|december
  - jan|feb|aug|sept?|oct|nov|dec
  weekday: ['(?:mon|tues|wednes|thurs|fri|satur|sun)day']
  large_quantity:
  - '{money}|{percentage}|(?:{number}|a|one) (?:hundred|thousand|million|billion|trillion|mln|bln|dozen)|\d+,\d\d\d'
  - '(?!(?:1[5-9]|20)\d\d)\d{2,4} (?!{time_unit}\b)(?:{lowercase} )?(?:(?-i:[a-z]{2,}[^su\W]s)|people|children|staff)'
  casualty_verb: ['(?:kill|injur|wound|arrest|detain)(?:e|es|s|ed|ing)?']
  casualties: ['{number} (?:people|others|civilians|soldiers|passengers|children|militants|protesters|demonstrators)']
  passive_verb: ['{be}(?: {adverb})? (?!been\b){participle}']
  # Words that take "about" or "around" as a preposition or a particle.
  about_governor:
  - (?:talk|think|worr|complain|question|concern|doubt|warn|inquir|enquir|allegation|rumou?r|suspicion|speak)\w*
  - spoke|spoken|wrote|written|lied|lying|information|details?|data|facts?|truth|evidence|tips?|alarm|anything|nothing
  # Verbs that take a quantity as their object and never "over" as a particle or a preposition.
  counting_verb:
  - (?:acquir|accumulat|allocat|attend|award|complet|contribut|deliver|destroy|displac)(?:e|es|ed|s|ing)?
  - (?:evacuat|export|featur|gain|handl|hir|host|import|issu|launch|manag|open|pledg|poll|provid|publish)(?:e|es|ed|s|ing)?
  - (?:record|recruit|register|releas|requir|rescu|seiz|sell|serv|ship|support|survey|treat|visit|welcom|wound|ow|need|us)(?:e|es|ed|s|ing)?
  - grew|rose|fell|dropped|jumped|increased|grown|risen|fallen|surged|offers|offered|boasts|sent|seen|saw|made|left
  # A word after which "over", "under", "about" and "around" can only modify a quantity.
  quantity_governor:
  - '{start}|of|with|for|to|by|from|at|in|after|has|have|had|having|worth|only|there (?:are|were)'
  - cost|costs|costing|totall?(?:ed|ing)|totals|reach(?:es|ed|ing)?|spen(?:d|ds|t|ding)|invest(?:s|ed|ing)?
  - employ(?:s|ed|ing)?|attract(?:s|ed|ing)?|rais(?:e|es|ed|ing)|receiv(?:e|es|ed|ing)|earn(?:s|ed|ing)?
  - includ(?:e|es|ed|ing)|involv(?:e|es|ed|ing)|contain(?:s|ed|ing)?|represent(?:s|ed|ing)?|cover(?:s|ed|ing)
  - generat(?:e|es|ed|ing)|produc(?:e|es|ed|ing)|creat(?:e|es|ed|ing)
  - sold|bought|purchased|owns|owned|serves|served|collected|donated|drew|paid|lost|saved|added|operates|affected
  - 'weigh(?:s|ed|ing)|last(?:s|ed|ing)|(?:make|makes|made|making) up|(?:said|says)(?: that)?'

  # Function words.
  article: [the|a|an]
  possessive_determiner: [his|her|its|their|our|my|your]
  determiner: ['{article}|{possessive_determiner}|this|these|those']
  subject_pronoun: ['he|she|they|we|(?-i:I)']
  object_pronoun: [him|her|them|us|me|you|it]
  relative_word: [that|which|who|whom|whose|what|where|when|why|how]
  preposition:
  - of|in|on|at|for|with|to|from|by|into|about|after|before|during|over|under|through|between|against|without
  particle: [up|out|off|down|over|back|away|on|in|into|through|around]
  be: [is|are|was|were|be|been|being|am]
  have: [has|have|had|having]
  modal: [will|would|can|could|should|may|might|must]
  negation: ['not|no|never|nor|neither|cannot|hardly', '\w+n[''’]t']
  auxiliary: ['(?:is|are|was|were|has|have|had|does|do|did|would|could|should)(?:n[''’]t)?', '(?:won|can)[''’]t', 'cannot|will|can|may|might|must']
  adverb: ['also|still|now|already|never|always|only|just|then|later|often|first|once', '[a-z]{3,}ly']

  # Verbs.
  irregular_past:
  - became|began|broke|brought|built|came|chose|drew|drove|fell|felt|fled|found|gave|got|grew|heard|held|kept|knew|led
  - left|lost|made|meant|met|paid|ran|rose|said|sat|saw|sent|sold|sought|spent|spoke|stood|struck|thought|threw|told|took
  - went|won|wrote
  present_verb:
  - (?:aim|allow|appear|believe|come|continue|expect|hope|include|intend|involve|know|make|need|offer|own|plan)s
  - (?:provide|remain|represent|require|say|see|seem|take|think|want|give|get|mean|help|use|show|reflect|feel|sell)s
  - (?:operate|employ|produce|support|understand|deserve|contain|depend|happen|exist|belong)s|goes
  - appear|believe|continue|expect|include|intend|know|remain|require|seem|think|want|need|tend|deserve
  finite_verb: ['{auxiliary}|{irregular_past}|{present_verb}|(?-i:[a-z]{2,}[a-df-z]ed)|agreed|used']
  participle:
  - (?-i:[a-z]{2,}[a-df-z]ed)|agreed|been|become|begun|brought|built|come|done|drawn|found|given|gone|grown|held|known|led
  - made|met|paid|seen|sent|shown|sold|sought|spent|spoken|taken|told|won|written
  gerund: ['(?!\w*thing\b|during\b|(?:morn|even|spr|str|includ|accord|follow|ceil|sibl)ing\b)(?-i:[a-z]{2,}ing)']
  # Base forms that are rarely nouns.
  base_verb:
  - accelerate|achieve|adapt|add|adjust|alleviate|allow|assess|attract|avoid|become|bring|build|buy|calm|carry|clarify
  - compete|comply|connect|convince|cope|create|decide|defend|define|deliver|detect|determine|develop|diversify|earn|ease
  - educate|eliminate|enable|encourage|enhance|ensure|establish|expand|explain|explore|facilitate|feed|fill|find|gain|generate
  - get|give|grow|identify|implement|improve|inform|integrate|keep|learn|maintain|make|manage|meet|minimi[sz]e|maximi[sz]e
  - obtain|offset|organi[sz]e|overcome|pave|persuade|prepare|preserve|prevent|produce|promote|protect|prove|provide|purchase
  - put|qualify|raise|rebuild|receive|recover|reduce|relieve|remove|resolve|restore|retain|revive|save|secure|sell|set|solve
  - stabili[sz]e|stimulate|strengthen|survive|sustain|tackle|take|teach|transform|understand|win|boost|cut|lower|stop
  other_base_verb:
  - be|do|go|see|feel|look|think|work|move|use|run|pay|play|come|turn|change|show|fall|rise|appear|emerge|write|read|tell|say
  - know|imagine|believe|predict|accept|reach|follow|leave|enter|hold|hire|ask|talk|speak|reali[sz]e|wonder|notice|offer
  - operate|invest|increase|drop|fix|open|help|force|kill|escape|break|push|pull|steal|hide|persuade|catch|sort|figure|address
  infinitive: ['{base_verb}|{other_base_verb}']

  # Clauses.
  plural_subject:
  - people|police|women|men|children|officials|authorities|investigators|prosecutors|officers|residents|students|workers
  - companies|firms|businesses|banks|investors|consumers|customers|users|countries|nations|governments|members|employees
  - prices|sales|costs|efforts|talks|relations|things|schools|teachers|parents|patients|doctors|voters|lawmakers|leaders
  - some|many|most|all|both|several|no(?! (?:to|and|when|thanks)\b)|more|any|every|each|other|such|two|three|nothing|anyone|anybody|everyone|everybody
  - someone|somebody|nobody|none|everything
  noun_phrase_start:
  - '{article}|{possessive_determiner}|these|those|{plural_subject}'
  - '(?!{calendar_word}\b){capitalized}'
  - '(?:federal|local|new|recent|further|current|government|security|economic|foreign|public|private|senior)'
  subject_word: ['(?!(?:{relative_word}|{subject_pronoun}|because|if|as|but|while|since|time|day|same|following|words?|prayers?|least)\b){word}']
  not_after_function_word: ['(?<! and)(?<! or)(?<! to)(?<! the)(?<! a)(?<! then)']
  pronoun_clause:
  - '{subject_pronoun}(?![.-])'
  - '(?:it|there|this|you)(?: {adverb})? {finite_verb}'
  - (?:it|there)['’]s
  noun_clause: ['{noun_phrase_start}(?: {subject_word}){0,9}{not_after_function_word} {finite_verb}']
  short_noun_clause: ['{noun_phrase_start}(?: {subject_word}){0,3}{not_after_function_word} {auxiliary}']
  # A second "that" clause needs the first "that".
  coordinated_clause: ['(?:and|but|or|,)(?: also)? that']
  # The context of a verb that is inverted, parenthetical, passive or inside a relative clause.
  non_governing_context:
  - '[,"”''’–—-]|it.s|{be}(?: {adverb})?|having|that|{determiner}'
  - '(?:what|which|whom|how|as|than)(?: {word}){1,3}|who'
  clause_subject: [he, she, they, we]
  impersonal_subject: [it, there]
  dated_verb:
    [said, announced, reported, released, issued, published, died, arrested, filed, met, signed, confirmed, reporters,
     statement, interview, conference, spoke, arrived, ended, opened, closed, unveiled, appeared, testified, tweeted]
  saying_verb: [said, says, say, saying]
  thinking_verb: [believe, believes, believed, think, thinks, hoped, hoping, suggests, suggested, insists, insisted]
  pronoun_clause_verb:
    [added, adding, admitted, admits, acknowledged, announced, argued, argues, arguing, claimed, claiming, confirmed,
     conceded, noted, noting, insisting, suggesting, revealed, knew, knows, realized, realised, felt, feels, decided,
     learned, discovered, complained, feared, assumed, noticed]
  noun_like_verb: [hope, hopes, thought, feel, know, claims, fears]
  evidence_verb: [show, shows, showed, shown, found, suggest, indicate, indicates, indicated]
  listener: [reporters, journalists, police, investigators, lawmakers, investors, jurors, him, me, them, us]
  certainty_adjective: [confident, convinced, hopeful, optimistic, glad]
  relative_head:
    [something, everything, anything, things, challenges, problems, difficulties, decisions, choices, skills,
     products, services, information, money, work, support, progress, tools, resources, opportunities, risks, issues,
     changes, lessons, ideas, people, food, help, care]

  # Nouns and adjectives.
  publication_noun: [report|study|survey|poll|book|film|video|statement|letter|document|paper|album|memo]
  publication_participle: [published, released, issued, posted, obtained, written, commissioned]
  nationality:
  - chinese|american|british|european|asian|african|russian|japanese|german|french|indian|korean|australian|canadian|italian
  - western|arab|(?-i:US|U\.S\.|UK|EU)|foreign|domestic|overseas|international|local|global|multinational
  comparative:
  - more|less|fewer|better|worse|higher|lower|greater|larger|bigger|smaller|cheaper|easier|harder|faster|stronger|safer|wider
  - longer|shorter|earlier|later|older|younger|closer|deeper|broader|weaker|slower|simpler
  gathering: ['(?:news|press) (?:conference|briefing)|briefing|meeting|ceremony|rally|hearing']
  event:
  - '{gathering}|election|elections|vote|referendum|summit|talks|visit|trip|incident|attack|attacks|accident|crash|shooting'
  - announcement|launch|game|match|event|merger|arrival|departure|release|earthquake|storm|collapse|resignation|retirement
  cost_noun: ['costs?|emissions|pollution|waste|spending|expenses|consumption|debt|deficit']
  building_noun:
  - plants?|factory|factories|bridges?|roads?|railways?|pipelines?|buildings?|stadiums?|dams?|facility|facilities|tunnels?
  - airports?|stations?|terminals?|highways?|reactors?
  institution_noun:
  - company|companies|firms?|cent(?:er|re)s?|offices?|branch(?:es)?|subsidiary|subsidiaries|ventures?|committees?|funds?
  - commissions?|task force|working group|institutes?|foundation|headquarters|zones?|mechanisms?|factory|factories|panel
  activity_noun:
  - surveys?|study|studies|research|tests?|testing|experiments?|inspections?|checks|reviews?|analysis|raids?|drills|polls?
  - air ?strikes|assessments?|audits?|investigations?|patrols|evaluations?
  # Up to three words of a noun phrase before its head.
  modifiers: ['(?:(?!(?:{preposition}|{relative_word}|{auxiliary}|and|or|but|as|up|out|off)\b){word} ){0,3}']
  # What follows the head of a noun phrase.
  after_head: ['{end}|{preposition}|{finite_verb}|and|or|but|that|which|as|because|when|if|since']

  # Sentences in which an ordinary word can be a term of art or a part of someone's exact wording.
  legal_term:
  - shall|statut(?:es?|ory)|ordinances?|subsections?|clauses?|(?:section|article|paragraph) \d+\w*|defined as|legally
  - plaintiffs?|defendants?|indict\w+|plea|plead\w*|pled|guilty|convict(?:s|ed)?|acquit\w+|sentenced|charged with|counts? of
  - felon(?:y|ies)|misdemeanou?rs?|manslaughter|perjury|negligen\w+|defam\w+|libel\w*|liable|infring\w+|unlawful\w*
  - affidavits?|subpoena\w*|injunctions?|verdicts?|lawsuits?|testif(?:y|ies|ied)|under oath|(?:court|judge|jury) (?:ruled|held|found)
  medical_term:
  - doses?|dosages?|\d* ?(?:mg|mcg|ml)|milligrams?|prescri(?:be[ds]?|ptions?)|medications?|side[ -]effects?|contraindicat\w+
  - diagnos(?:is|es|ed?)|prognosis|symptoms?|syndromes?|tumou?rs?|lesions?|biops(?:y|ies)|autops(?:y|ies)|clinical\w*|placebos?
  speech_verb:
  - said|says|saying|added|adds|asked|asks|replied|replies|wrote|writes|tweeted|recalled|recalls|explained|explains|shouted
  - (?:told|tells) (?:the )?{word}
  conversational_pronoun: ['(?-i:I|us)|me|my|we|our|you|your']
  unquoted_speech:
  - '{speech_verb},? (?:that )?{conversational_pronoun}'
  - '{conversational_pronoun}\b.*, (?:{word} ){0,3}{speech_verb}'
  - '(?:said|says|asked|replied|wrote|tweeted|shouted|reads?), (?-i:[A-Z])\w*'
  cited_wording:
  - the (?:words?|phrases?|sayings?|expression)|slogans?|mottos?|proverbs?|lyrics?|verbatim|titled|headlined|captioned
  - chant(?:s|ed|ing)|(?:signs?|banners?|placards?) (?:that )?(?:read|reading|saying)|in (?:the|his|her|their) (?:own )?words

protected_sentence: \b(?:{legal_term}|{medical_term}|{unquoted_speech}|{cited_wording})\b

protected_paragraph: |-
  ^\W*(?:corrections?|corrected|clarifications?|retractions?|errat(?:um|a)|corrigendum|apology|disclaimer|disclosure|
  for the record|editor(?:.?s.?|ial)? note|note to (?:readers|editors)|publisher.s note|legal notice|
  (?:update[ds]?|amended|note|notice|warning|caution)\b[^:]{0,30}[:–—])|
  \b(?:this|the original|an? (?:earlier|previous|prior|original|print)) (?:version of (?:this|the|that) )?
  (?:article|story|report|post|piece|column|review|obituary|editorial|item|caption|headline|version)\b[^.]{0,60}
  \b(?:amended|updated|corrected|revised|edited|clarified|retracted|changed|misstated|misspel\w+|misidentified|
  misquoted|incorrectly|wrongly|erroneously|mistakenly)\b|
  \b(?:earlier|previous|original) version of (?:this|the) (?:article|story|report|post|piece|column)\b|
  \b(?:regrets?|apologi[sz]es? for) (?:the|this|any) (?:error|mistake)|\bhappy to (?:clarify|correct|set the record)|
  \bbecause of an? (?:editing|reporting|production) error|
  \bpic\.twitter\.com/|\bt\.co/\w|\(@\w+\)|\bA post shared by\b|
  ©|\ball rights reserved\b|\bcopyright (?:\(c\) )?\d{4}|\bmay not be (?:published|reproduced|republished)|
  \bforward-looking statements?\b|\bterms (?:and conditions|of (?:use|service))\b|\bnotice is hereby\b|
  \b(?:hereby|herein|hereinafter|hereunder|pursuant to)\b|\bwithout warrant(?:y|ies)\b|
  \b(?:correction|clarification|editor.s note):|\bnot (?:constitute )?(?:legal|medical|investment|financial) advice|
  ^\W*(?:[QA][.:]|(?:question|answer)\s?:)\s|
  ^\W*(?-i:[A-Z][\w.'’-]*(?:,? [A-Z][\w.'’-]*){0,5})(?: \([^)]{1,40}\))?:\s

entries:

# Optional "that".
- pairs: [['{saying_verb}', '{saying_verb} that']]
  followed_by: '{pronoun_clause}|{noun_clause}'
  not_followed_by: &direct_object '(?:nothing|everything|more|all|some) (?:about|to|on|in|at|when|after|before|during|and|but|that)'
  not_preceded_by: '{non_governing_context}|let.s|to say'
  not_in_sentence: '{coordinated_clause}'
- pairs: [[saying, saying that]]
  preceded_by: ','
  not_followed_by: *direct_object
  followed_by: '{pronoun_clause}|{noun_clause}'
  not_in_sentence: '{coordinated_clause}'
- pairs: [['{thinking_verb}', '{thinking_verb} that']]
  followed_by: '{pronoun_clause}|{short_noun_clause}'
  not_preceded_by: '{non_governing_context}|(?:do|does|did) (?:you|they|we)'
  not_in_sentence: '{coordinated_clause}'
- pairs: [['{pronoun_clause_verb} that', '{pronoun_clause_verb}']]
  followed_by: '{pronoun_clause}'
  not_preceded_by: '{non_governing_context}'
  not_in_sentence: '{coordinated_clause}'
- pairs: [[adding that, adding], [noting that, noting], [claiming that, claiming], [arguing that, arguing], [insisting that, insisting]]
  preceded_by: ','
  followed_by: '{pronoun_clause}'
  not_in_sentence: '{coordinated_clause}'
- pairs: [['{noun_like_verb}', '{noun_like_verb} that']]
  preceded_by: '{subject_pronoun}(?: also| still)?'
  followed_by: '{pronoun_clause}|{short_noun_clause}'
  not_preceded_by: '{non_governing_context}|, {subject_pronoun}'
  not_in_sentence: '{coordinated_clause}'
- pairs: [['{evidence_verb} that', '{evidence_verb}']]
  preceded_by: '(?:data|figures|statistics|study|studies|surveys?|polls?|research|reports?|records|results|analysis|evidence|documents)(?: also| {have})?'
  followed_by: '{pronoun_clause}|{short_noun_clause}'
  not_in_sentence: '{coordinated_clause}'
- pairs: [[means, means that], [meant, meant that], [mean, mean that]]
  preceded_by: '(?:this|that|which|it)(?: also| {modal}| does not| doesn.t)?'
  followed_by: '{pronoun_clause}|{short_noun_clause}'
  not_in_sentence: '{coordinated_clause}'
- pairs: [['told {listener} that', 'told {listener}']]
  followed_by: '{pronoun_clause}|{short_noun_clause}'
  not_preceded_by: '{non_governing_context}'
  not_in_sentence: '{coordinated_clause}'
- pairs: [['{certainty_adjective} that', '{certainty_adjective}']]
  preceded_by: '(?:{be}|remains?|remained)(?: very| not)?'
  followed_by: '{pronoun_clause}|{short_noun_clause}'
  not_in_sentence: '{coordinated_clause}'
- pairs: [[ensure that, ensure], [ensures that, ensures], [ensuring that, ensuring], [make sure that, make sure], [making sure that, making sure], [made sure that, made sure]]
  followed_by: '{pronoun_clause}|{short_noun_clause}'
  not_in_sentence: '{coordinated_clause}'
- pairs: [[so that, so]]
  preceded_by: '{lowercase}'
  not_preceded_by: and|but|or|even|if|do|does|did|done|doing|{be}|say|said|think|more|less|much
  followed_by: (?:{subject_pronoun}|it|you|people|users|students|customers) (?:can|could)
- pairs: [['{relative_head}', '{relative_head} that']]
  followed_by: |-
    (?:{subject_pronoun}|you) (?:needs?|needed|wants?|wanted|faces?|faced|offers?|provides?|received|makes?|made|
    (?:has|have|had) (?:made|done|received|faced|learned|seen))
  not_followed_by: '{word} (?:{have} )?{word} (?:to|{determiner}|{object_pronoun}|more|some|no)'
  not_preceded_by: 'what|whatever|which|{start}{preposition}(?: {word}){0,4}|(?:tell|tells|told|telling|show|shows|showed)(?: {word}){0,2}'
- pairs: [['that {clause_subject}', '{clause_subject}']]
  preceded_by: &separated_verb |-
    (?:told|tells|telling) (?:the )?(?:{capitalized} ){0,2}{capitalized}(?: (?:on )?{weekday})?|
    (?:said|says|announced|told reporters) (?:(?:on )?{weekday}|today|yesterday|last (?:week|month|year)|in a statement|in an interview)
  not_preceded_by: &separated_non_governing '(?:what|which|whom|as|than|{be}|[,"”])(?: {word})? (?:said|says|announced|told|tells)(?: {word}){1,4}'
  not_in_sentence: '{coordinated_clause}'
- pairs: [['that {impersonal_subject}', '{impersonal_subject}']]
  preceded_by: *separated_verb
  followed_by: '{auxiliary}|plans|expects'
  not_preceded_by: *separated_non_governing
  not_in_sentence: '{coordinated_clause}'

# Optional relative clauses.
- pairs: [['{publication_participle}', 'which was {publication_participle}']]
  preceded_by: '{publication_noun},'
  followed_by: (?:on|in|by|last|earlier|{weekday})
  not_in_sentence: will|next|annual|annually|weekly|monthly|every|each
- pairs: [[founded, which was founded], [launched, which was launched]]
  preceded_by: (?:company|firm|group|organi[sz]ation|program|programme|project|service|brand|initiative|fund),
  followed_by: in|by|last
- pairs: [[based, which is based]]
  preceded_by: (?:company|firm|organi[sz]ation|Inc\.?|Corp\.?|Ltd\.?),
  followed_by: in {capitalized}
  not_in_sentence: former|defunct|then|was|were

# Other optional words.
- pairs: [[help, help to], [helps, helps to], [helped, helped to], [helping, helping to]]
  followed_by: '{base_verb}'
  not_preceded_by: |-
    to|{determiner}|{preposition}|{negation}|some|any|more|much|little|it(?: {word})?|{possessive_suffix}|
    (?:need|seek|get|want|offer|receiv|provid|giv|request)\w*(?: {word})?|sought|got|\w+(?:al|ic|ive)|extra|outside|expert
- pairs: [[help, help to]]
  preceded_by: '(?<!it ){modal}(?: also)?'
  followed_by: '{base_verb}'
- pairs: [[all, all of]]
  followed_by: (?:the|{possessive_determiner}|these|those) {lowercase}
  not_followed_by: |-
    the (?:time|way|while|same|more|less|better|best|rage|rest|difference|world|help|right|wrong)|her {preposition}|
    {word} (?:life|lives|might|own|heart|years|worth|glory)
  preceded_by: '{start}|of|with|to|from|on|in|that|and|but|almost|nearly|virtually|not|(?-i:[a-z]{3,}(?:ed|ing))|{infinitive}'
  not_preceded_by: (?:first|most|best|worst|least) of|all in|(?:once )?and for
  sentence_initial: true
- pairs: [[half of, half]]
  preceded_by: than|over|nearly|almost|about|around|roughly|least|only
  followed_by: |-
    (?:the|its|their) (?:population|country|nation|world|people|students|votes?|seats|money|workforce|respondents|companies|firms)
- pairs: [[both, both of]]
  followed_by: (?:these|those) {lowercase}
  not_in_sentence: and|as well as
  not_followed_by: '{word} (?:who|that|with|in|{participle}|{gerund})'
- pairs: [[considered, considered to be]]
  preceded_by: '(?:is|are|was|were)(?: widely| generally| often| still| now)?'
  followed_by: (?:one of|among|the (?:most|best|\w+est)|an? (?!{time_unit}|few|second|number)\w+|safe|essential|too)
- pairs: [[proved, proved to be], [proven, proven to be], [proving, proving to be]]
  followed_by: (?:very |more |too |so )?(?:difficult|hard|popular|successful|effective|useful|costly|controversial|elusive|impossible)(?= {preposition}\b|[.,])
- pairs: [[to, in order to]]
  preceded_by: '{start}'
  followed_by: |-
    (?:achieve|avoid|ensure|prevent|reduce|improve|protect|encourage|promote|attract|maintain|meet|solve|qualify|understand|
    create|help|boost|increase|support|keep|address|tackle) [^,;:]{3,70}, (?:{subject_pronoun}|you|the|it|{capitalized})
  not_followed_by: '[^,]* (?:is|was|would)'
  sentence_initial: true

# The position of "also".
- pairs: [[has also, also has], [have also, also have], [had also, also had]]
  followed_by: '{participle} (?:{determiner}|{preposition}|that|{participle}|{gerund}|{capitalized})'
  not_preceded_by: '{modal}|to|but|and|{negation}|,|{have}'
  not_followed_by: limited|advanced|detailed|extended|mixed|failed
- pairs: [[is also, also is], [are also, also are], [was also, also was], [were also, also were]]
  dialect: american
  followed_by: (?:{participle}|{gerund}) (?:{determiner}|{preposition})
  not_preceded_by: but|and|,|{relative_word}

# Quantities.
- pairs: [[more than, over]]
  preceded_by: '{quantity_governor}'
  followed_by: '{quantity}'
  sentence_initial: true
  not_followed_by: |-
    {duration}|{number} (?:\w+ )?(?:games|matches|innings|rounds|holes|sessions|episodes|phases|stages|terms|periods|runs|
    epochs|steps|iterations|trials|seeds|instal+ments|courses|visits|legs|floors|volumes|pages|chapters|laps|races|sets|meetings|
    interviews|miles|kilomet\w+|km)|{number} other
  not_preceded_by: 'only|{passive_verb}|(?:came|come|comes|went|go|goes|brought|taken|phased?) (?:in|by|to)'
  not_in_sentence: 'combined|put together'
- pairs: [[more than, over]]
  preceded_by: for|in|after|of|spent|lasted|with
  followed_by: '{duration}'
  not_preceded_by: (?:paid|pay|phased|phase|brought|rolled|budgeted|accounted|cared|looked|disposed) (?:for|in|after|of)|(?:age|ages) of
- pairs: [[more than, over]]
  followed_by: '{duration} (?:ago|later|earlier)'
  not_preceded_by: '{negation}|little|bit|just|well|slightly|much|took|taken|take|up|down|{percentage}'
  sentence_initial: true
- pairs: [[more than, over]]
  followed_by: '{large_quantity}'
  preceded_by: |-
    {counting_verb}|is|are|was|were|be|been|now|already|currently|[,(:–—]|and|but|that|which|where|when|while|on|among|
    across|into|the|{possessive_determiner}|{possessive_suffix}|up|down|today|(?:last|this) year
  not_preceded_by: '{negation} {word}|{passive_verb}|(?:dispute|fight|row|argument|battle|quarrel|lawsuit|case|disagreement) (?:is|was)'
  not_followed_by: '{number} (?:other|runs|epochs|steps|iterations|trials|games|innings)'
  not_in_sentence: 'combined|put together'
- pairs: [[about, around]]
  preceded_by: '{quantity_governor}'
  followed_by: '{quantity}|{duration}'
  sentence_initial: true
  not_preceded_by: '{about_governor}(?: {word}){1,3}(?<! of)(?<! for)(?<! from)(?<! on)|{passive_verb}'
- pairs: [[about, around]]
  preceded_by: |-
    {counting_verb}|{be}|now|[,(:–—]|and|or|but|that|which|where|when|while|on|among|across|into|up|down|took|takes?|
    today|year|currently|flew|flown|travell?ed|located|buy|pay|pays|make|makes|lose|save|add|adds|send
  followed_by: '{large_quantity}|{numeral} (?:times|miles|kilomet\w+|km|met(?:er|re)s|feet|{time_unit})'
  not_in_sentence: (?:story|film|book|movie|novel|play|debate|dispute|argument|question|case|fight|row|issue|this|it) (?:is|was)
  not_preceded_by: '{about_governor}(?: {word}){1,3}(?<! of)(?<! for)(?<! from)(?<! on)|{passive_verb}'
- pairs: [[about, around]]
  preceded_by: at
  followed_by: \d\d?(?:[:.]\d\d)? ?(?:[ap]\.m|[ap]m|o.clock)
- pairs: [[about, around]]
  followed_by: '{duration} (?:ago|later|earlier)|{numeral} (?:miles|kilomet\w+|km) (?:away|from|(?:north|south|east|west)\w*)'
  not_preceded_by: (?:talk|think|worr|complain|hear|know|read|writ|ask|bring|car)\w*|spoke|thought|knew|wrote|brought|came|turned
- pairs: [[more than, over]]
  preceded_by: '{casualty_verb}'
  followed_by: '{casualties}'
  not_preceded_by: '{passive_verb}'
- pairs: [[roughly, approximately]]
  followed_by: '{quantity}|{duration}|equal|equivalent|the same|the size'
  not_preceded_by: treated|handled|pushed
  sentence_initial: true
- pairs: [[nearly, almost]]
  followed_by: |-
    {quantity}|{duration}|{numeral}|all|every|everyone|everybody|everything|half|twice|double[ds]?|triple[ds]?|impossible|
    identical|complete|empty|always|a (?:third|quarter|fifth)|(?:one|two|three)-\w+
  not_preceded_by: '{negation}(?: {word})?|very|pretty|so|more|most|as'
  sentence_initial: true
- pairs: [[less than, under]]
  preceded_by: in
  followed_by: '{duration}'
  not_preceded_by: (?:came|come|comes|coming|clocked) in
- pairs: [[much, far]]
  followed_by: '{comparative}'
  not_followed_by: (?:later|earlier|longer)|less (?:{article}|{infinitive})|more {end}|fewer|(?:more|less) (?:people|children|women|men|[a-z]+[^su\W]s)
  not_preceded_by: '{negation}(?: {word}){0,3}|so|how|as|too|that|this|very|by|thus|pretty|,|without(?: {word})?'
- pairs: [[rose, increased], [rising, increasing]]
  followed_by: (?:by )?(?:(?:about|around|nearly|almost|more than|over) )?{percentage}|(?:to|from) (?:{percentage}|{money})
  not_preceded_by: '{be}(?: {adverb})?|{have}(?: {word})?|{determiner}|{preposition}|and|or|not'
  not_in_sentence: shares?|stocks?|index|futures
- pairs: [[fell, dropped], [falling, dropping]]
  followed_by: (?:by )?(?:(?:about|around|nearly|almost|more than|over) )?{percentage}(?! of)|(?:to|from) (?:{percentage}|{money})
  not_preceded_by: '{be}(?: {adverb})?|{have}(?: {word})?|and|or'
- pairs: [[fallen, dropped], [risen, climbed]]
  preceded_by: '{have}(?: {adverb})?'
  followed_by: (?:by )?(?:(?:about|around|nearly|almost|more than|over) )?{percentage}(?! of)|(?:to|from) (?:{percentage}|{money})
- pairs: [[increase, rise]]
  preceded_by: '{modal}|(?:expected|likely|forecast|projected|set|continues?|continued) to'
  followed_by: by (?:{percentage}|{money}|about|around|nearly|almost)|to (?:{percentage}|{money})
- pairs: [[increase, rise]]
  preceded_by: '{percentage}|sharp|steady|slight|dramatic|rapid|significant|substantial|modest|recent|an?'
  followed_by: in|of {percentage}
  not_followed_by: 'in (?:power|rank|the ranks)'
- pairs: [[drop, decline]]
  preceded_by: '{percentage}|sharp|steep|slight|dramatic|significant|substantial|modest|a'
  followed_by: in (?:{word} )?(?:sales|prices?|revenues?|profits?|demand|exports|imports|output|production|the number|earnings|income)|of {percentage}
- pairs: [[grew, grew by], [grown, grown by], [grow, grow by], [jumped, jumped by], [surged, surged by], [soared, soared by], [declined, declined by], [shrank, shrank by], [plunged, plunged by]]
  followed_by: '{percentage}(?! of)'
- pairs: [[compared with, compared to]]
  preceded_by: ',|{percentage}|when'
  followed_by: '{quantity}|{numeral}|\d{4}|last|a year|the (?:same|previous)|just|only'
- pairs: [[accounts for, makes up], [account for, make up], [accounting for, making up]]
  followed_by: (?:(?:about|around|nearly|almost|more than|over|only|just|roughly|approximately) )?(?:{percentage} of|{fraction})
  not_preceded_by: to|{determiner}|{negation}

# Time.
- pairs: [[the past, the last]]
  preceded_by: in|over|for|during|within
  followed_by: (?:{number}|few|several|couple of) (?:days|weeks|months|years|decades|seasons)|decade
  not_followed_by: (?:{word} ){1,3}(?:of|before)
  not_in_sentence: contract|lease|sentence|life|died|reign|had
- pairs: [[the next, the coming]]
  preceded_by: in|over|during
  not_in_sentence: '{irregular_past}(?<!said)|was|were|had|would|\d{4}|[a-z]{2,}ed'
  followed_by: 'few (?:days|weeks|months|years|decades)'
- pairs: [[every, each]]
  not_preceded_by: '{negation}|almost|nearly|virtually|practically|and|of|{possessive_determiner}|for|in|on|with|once|{number}|they|we'
  sentence_initial: true
  followed_by: '(?:year|month|week|day|night|morning|evening|summer|winter|spring|season|weekend)(?![-''’])(?= {after_head}\b|[.,]| {subject_pronoun}\b| the\b)|time (?:{subject_pronoun}|you|it|a)'
  not_in_sentence: 'every|each'
- pairs: [[in, during]]
  not_preceded_by: |-
    (?:result|invest|interest|participat|believ|stuck|set|root|lock)\w*|back|early|late|earlier|later|than|midway|well|left|remaining|to go|to play|start\w*|beg[aiu]n\w*|
    (?:increase|rise|drop|decline|fall|growth)|up|down
  followed_by: |-
    the (?:first|second|third|fourth|final) (?:quarter|(?:half|{number} (?:months|quarters|weeks)) of (?:(?:the|this|last) year|\d{4}))|
    the same (?:period|quarter)|(?:that|this) period|the (?:1[89]\d0s|2000s)
- pairs: [[in, during]]
  preceded_by: 'said|says|(?:told|tells) (?:reporters|journalists|{capitalized}(?: {capitalized})?)|(?:said|says)(?: on)? {weekday}'
  followed_by: (?:an?|his|her) (?:(?!written|email|e-mail|published|prepared){word} ){0,2}(?:interview|speech|(?:phone|telephone|conference) call|conversation)
  not_in_sentence: published|email|emailed|e-mail|written|posted|released|aired|broadcast
- pairs: [[at, during]]
  preceded_by: 'said|says|speaking|spoke|announced|told (?:reporters|journalists)|(?:said|says)(?: on)? {weekday}'
  followed_by: (?:an?|the) {modifiers}{gathering}(?= {preposition}\b|[.,]| that\b| {weekday})
- pairs: [[before, prior to]]
  followed_by: (?:the|{possessive_determiner}) (?:{event}|start|beginning)(?= {preposition}\b|[.,])|joining|becoming|entering|moving
  not_followed_by: the (?:{gathering}|summit)
  not_preceded_by: '{time_unit}|long|just|shortly|right|well|even|soon|from|than|and|or|{be}|not|think twice|never'
  sentence_initial: true
- pairs: [[after, following]]
  preceded_by: '{start}|,|resigned|arrested|issued|released|closed|evacuated|told reporters|statement|suspended|launched'
  followed_by: (?:the|{possessive_determiner}|an?) {event}(?= (?:of|in|on|with|at)\b|[.,])
  not_followed_by: '[^,]* {finite_verb}'
  sentence_initial: true
- pairs: [[currently, at present]]
  preceded_by: '{start}'
  followed_by: ','
  sentence_initial: true
- pairs: [[initially, at first]]
  preceded_by: '{start}'
  followed_by: ',|{subject_pronoun}'
  sentence_initial: true
- pairs: [[later, subsequently]]
  preceded_by: was|were|he|she|they|who|but
  followed_by: '{participle}|{irregular_past}'
- pairs: [[previously, earlier]]
  preceded_by: had
  followed_by: said|told|announced|denied|indicated|warned|promised|agreed|reported|suggested
- pairs: [[often, frequently]]
  not_preceded_by: every so|as|more|most|too|how|so|and|quite|,|less
  followed_by: '{participle}|{irregular_past}|{present_verb}|{infinitive}|{end}'
  not_followed_by: asked questions|be
- pairs: [[shortly after, soon after], [shortly afterwards, soon afterwards], [shortly afterward, soon afterward]]
  not_preceded_by: too|so|as|how|very
  not_followed_by: \d\S*|midnight|noon
  sentence_initial: true
- pairs: [[the start of, the beginning of]]
  preceded_by: at|since|from|before|after|mark(?:s|ed|ing)?|near|until|by|prior to
  not_followed_by: time|the end|play|trading|business|life|wisdom
- pairs: [[the rest of, the remainder of]]
  followed_by: (?:the|this) (?:year|season|month|week|game|term|decade)

# Conjunctions, prepositions and sentence adverbs.
- pairs: [[although, though]]
  preceded_by: '{start}|,|that|and|but'
  followed_by: '{pronoun_clause}|{noun_clause}'
  not_followed_by: (?:{word} ){1,2}(?:may|might) be
  not_preceded_by: '{start}(?:{word} ){0,3}{word},'
  sentence_initial: true
- pairs: [[despite, in spite of]]
  not_followed_by: '{word}sel(?:f|ves)'
  sentence_initial: true
- pairs: [[but, 'however,']]
  preceded_by: ^
  not_in_sentence: \?|!|but|however|though|although|not only|(?-i:I)|we|you|, (?:he|she|they) (?:said|says|added)
  sentence_initial: true
  followed_by: '{pronoun_clause}|{noun_clause}|(?:{lowercase} ){1,2}(?:is|are|was|were|has|have|had|will|said|say)'
  not_followed_by: 'what|how|why|then|yes|no|oh|now|still|yet|first|again|not|that|here|also|even|instead|rather|hey|if|when|as|(?:{word} )?(?:did|does|do) (?:he|she|they|it|we)'
- pairs: [[for example, for instance]]
  preceded_by: '{start}|[,(;–—]'
  followed_by: '[,.):]'
  sentence_initial: true
- pairs: [[in addition, additionally], [moreover, furthermore], [as a result, consequently], [nevertheless, nonetheless], [in contrast, by contrast], [in comparison, by comparison],
    [still, even so], [therefore, thus], [similarly, likewise]]
  preceded_by: '{start}'
  followed_by: ','
  sentence_initial: true
- pairs: [[nevertheless, nonetheless]]
- pairs: [[especially, particularly]]
  preceded_by: '[,(–—]|{be}|and'
  followed_by: |-
    in|when|if|among|for|those|the|with|since|as|given|after|during|at|on|because|from|{capitalized}|important|true|useful|
    vulnerable|difficult|hard|strong|popular|concerned|interested|helpful|sensitive|high|good
  not_preceded_by: '{negation} {be}'
- pairs: [[mainly, primarily]]
  not_in_sentence: mainly|primarily
  not_followed_by: responsible|liable|sunny|cloudy|dry|clear|{end}
  followed_by: '{preposition}|because|due|{participle}|{gerund}|focus\w*'
- pairs: [[because of, due to]]
  followed_by: (?:the|an?|its|their|his) {lowercase}|(?:lack|concerns|bad|poor|high|low|heavy|rising|weak|strong|security|safety|health)
  not_followed_by: the (?:government|state|bank|company|firm)
  sentence_initial: true
  preceded_by: '{start}|,|(?-i:[a-z]{3,}(?:ed|ly))|in part|{calendar_word}|year|week|month|season|\d{4}|down|off|up|out'
  not_preceded_by: '(?:{be}|it.s|that.s)(?: {adverb}| not| in part)*|owed|considered|deemed|believed|simply|precisely|only'
- pairs: [[such as, like]]
  not_followed_by: '{object_pronoun}|this|that|these|those|ours|theirs|yours|mine|to|an?|any|all|many|most|other|never|no|everyone|people'
  not_preceded_by: |-
    (?:look|sound|feel|seem|act|work|taste|smell|read|play|move|run|behave|function|operate|appear|spread|perform|drive|live|fit)s|
    (?:treat|run|ran|us|see|saw|view|mak|made|handl|manag|do|did|hit|play|throw|thr[eo]w|spend|wear|wore)\w*(?: {word}){1,3},?|
    (?:{subject_pronoun}|it|that|who|which) {word}|always|sometimes|perhaps|things|times|days|guys|moments
  followed_by: '(?:the )?(?:{word} ){0,2}{word}(?:, (?:{word} ){0,2}{word},?(?= and| or|,)|(?= and| or)) ?(?:and|or|,)|(?:the )?{capitalized}(?: {capitalized})*(?=[.,])'
  not_in_sentence: 'like|such as|would|{start}(?:most|many|some)'
  preceded_by: |-
    (?:countries|nations|cities|places|companies|firms|brands|areas|regions|markets|industries|sectors|issues|products|items|
    platforms|services|sites|apps|states|fields|topics|events|giants|institutions|organi[sz]ations|technologies|devices|features|
    factors|activities|materials|foods|tools|projects|stars|names|rivals|competitors|retailers|languages|programs|groups|
    economies|provinces|categories|subjects|sports|websites|networks|publications|films|movies|songs),?
- pairs: [[as well, too]]
  preceded_by: '{lowercase}'
  followed_by: \.$
  not_preceded_by: |-
    (?:do|does|did|done|doing|work\w*|perform\w*|play\w*|go|goes|went|gone|going|far\w+|sell\w*|sold|know\w*|knew)(?: {word}){0,3}|just|me|might|may
  not_in_sentence: '{negation}|too|as well'
- pairs: [[one of, among]]
  preceded_by: '(?:is|was|be|been|remains)(?: also| now| still)?'
  followed_by: |-
    the (?:(?:world|country|nation|city|region)['’]s )?(?:most {word}|largest|biggest|best|worst|highest|lowest|oldest|first|
    fastest|strongest|poorest|richest|few|top|leading) (?:{word} )?(?:[a-z]{3,}[^su\W]s|people|women|men)
  not_preceded_by: '(?:it|this|that|there) (?:is|was)|and (?:is|was)|{modal}(?: {word})? be|to be'
- pairs: [[in addition to, besides]]
  preceded_by: '{start}'
  followed_by: '{gerund} [^,]{3,60},'
  not_in_sentence: '{negation}|nothing|little|only|\?'
  sentence_initial: true
- pairs: [[including, among them]]
  followed_by: '{capitalized}|{number} {lowercase}|the {lowercase}'
  preceded_by: '(?:{number}|several|many|other|dozen|dozens of|hundreds of|thousands of) (?:(?!{preposition}\b){word} )?(?:(?-i:[a-z]{3,}[^su\W]s)|people),'
  not_preceded_by: '(?:all|any|no|every)(?: {word}){1,3},|{time_unit},|(?:dollar|euro|pound|point|time|mile|meter|metre|ton|tonne|share|yard|rebound)s,'
- pairs: [[through, via]]
  followed_by: (?:social media|email|the internet|an? (?:{word} )?(?:app|website)|(?:its|their) (?:website|app)|video link)(?= {after_head}\b|[.,])
  preceded_by: '(?:sold|sent|available|shared|delivered|distributed|contacted|accessed|ordered|booked|paid|spread)(?: online)?'
- pairs: [[at the time, at that time]]
  followed_by: '[.,]'
  not_preceded_by: look\w*
  sentence_initial: true
- pairs: [[rather than, instead of]]
  followed_by: '{gerund} (?:{determiner}|{preposition}|{object_pronoun})'
  preceded_by: '{start}|,'
  sentence_initial: true
- pairs: [[whether, if]]
  preceded_by: '(?:unclear|(?:not|n.t)(?: yet| immediately)? (?:clear|known|sure)|wonder(?:s|ed|ing)?|asked(?: {object_pronoun})?|to (?:see|determine|find out))'
  followed_by: '{pronoun_clause}|{short_noun_clause}'
  not_in_sentence: or|whether|if|only
- pairs: [[about, on]]
  preceded_by: (?:more|further|additional|detailed|no|any|provide[ds]?|providing|few|little) (?:information|details)
  followed_by: how|what|why|when|where|whether|who|the (?:case|incident|plan|deal|project|investigation|event|program|programme|proposal|agreement)
- pairs: [[around the world, across the world], [around the globe, across the globe]]
  not_preceded_by: |-
    (?:tak|took|travel|sail|fl[yie]|trip|tour|voyage|journey|race|circl|orbit|walk|cycl|cruis|went|go|wrap|revolv|heard|shot)\w*(?: {word}){0,3}|
    halfway|way|all
  not_followed_by: of|in {number}|{possessive_suffix}
- pairs: [[across, throughout]]
  followed_by: the (?:country|nation|region|province|continent|industry)(?![-'’])(?= {after_head}\b|[.,])|Europe|Asia|Africa
  preceded_by: '[a-z]{3,}[^s]s|people|from|used|available|popular|found|spread'
  not_preceded_by: (?:trip|journey|tour|travel|flight|move|drive|run|ride|walk|race|route|sweep|cut|line|stretche|extend|flie|mile|met(?:er|re))s|from
- pairs: [[apart from, aside from]]
  preceded_by: '{start}|,'
  sentence_initial: true
- pairs: [[regardless of, irrespective of]]
  sentence_initial: true
- pairs: [[with regard to, with respect to]]
  not_in_sentence: derivatives?|gradients?|integra\w+|differentia\w+|measured|relative|angle|axis|symmetr\w+|due|all
- pairs: [[depending on, depending upon], [depends on, depends upon]]
  followed_by: how|whether|what|where|which
- pairs: [[in an effort, in an attempt]]
  followed_by: to
  sentence_initial: true
- pairs: [[in exchange for, in return for]]
  sentence_initial: true
- pairs: [[partly, in part]]
  followed_by: because|due to
  not_preceded_by: large|small|least|whole or
- pairs: [[next to, beside]]
  preceded_by: sat|sit|sits|sitting|stood|stand|stands|standing|seated|parked|buried
  followed_by: '{determiner}|him|them|me|{capitalized}'
  not_followed_by: the point
- pairs: [[near, close to]]
  preceded_by: located|situated|village|town|area|site|lives?|lived|living
  followed_by: the (?:{word} )?(?:border|coast|airport|city|capital|station|river|town|village|cent(?:er|re))
- pairs: [[each other, one another]]
  not_in_sentence: each other|one another
  not_followed_by: (?!{after_head}\b){lowercase}
- pairs: [[over, during]]
  followed_by: the (?:summer|winter|holidays?|holiday (?:season|period|weekend)|course of)(?= {preposition}\b|[.,]|(?<=of) )
  preceded_by: '{start}|,|(?-i:[a-z]{3,}ed)|{lowercase}(?<=s)'
  not_preceded_by: (?:hand|turn|pass|argu|disput|concern|fear|question|protest|debat|worr|carr|skipp|hover|loom|presid|control)\w*
  not_followed_by: the course of (?!{article} (?:{word} )?{time_unit}|{number} {time_unit})
  sentence_initial: true
- pairs: [[in line with, consistent with]]
  preceded_by: '(?:is|are|was|were)(?: broadly| largely| roughly)?'
  followed_by: (?:{word} ){0,2}(?:expectations|forecasts?|estimates|trends?|goals?)
- pairs: [[a year earlier, a year before]]
  preceded_by: from|than|{number}|{money}|million|billion|percent|cent
  followed_by: '[.,]'

# Pronouns.
- pairs: [[someone, somebody], [anyone, anybody], [everyone, everybody]]
  not_preceded_by: '{determiner}|special|certain'
  not_followed_by: '{capitalized}|who.s (?:anyone|anybody)'
  not_in_sentence: someone|somebody|anyone|anybody|everyone|everybody
  sentence_initial: true

# Verbs.
- pairs: [[began, started], [begins, starts], [begin, start]]
  not_preceded_by: |-
    (?:{have}|{be}|\w+['’](?:ve|d|s)|(?:has|have|had)n.t)(?: {adverb}| not| even| since| yet| all)*|get|gets|got|gotten|getting|
    {determiner}|{number}|good|great|fresh|slow|strong|new|head|early|late|fast|first|bad|poor|perfect|bright|\w+(?:ing|ive|al|est)
  not_in_sentence: '{have} [^,.]* and(?: {adverb})?(?=  )'
  followed_by: '{gerund}|to (?:{infinitive}|(?!{determiner}\b|{object_pronoun}\b){lowercase} (?:{determiner}|{particle}))'
  not_followed_by: '{word} (?:day|night|back|camp|game|firm|company|business|agency|group|service)'
- pairs: [[has begun, has started], [have begun, have started], [had begun, had started], [already begun, already started]]
  followed_by: '{gerund}|to {infinitive}'
- pairs: [[beginning to, starting to]]
  preceded_by: '(?:is|are|was|were|am|[''’]re|[''’]m)(?: just| now| already| only| also| finally| slowly)?'
  followed_by: '{infinitive}'
- pairs: [[began, started], [begins, starts]]
  preceded_by: &scheduled_event |-
    (?:construction|work|production|talks|negotiations|season|trial|war|conflict|campaign|project|program|programme|process|
    protests?|investigation|tournament|festival|event|career|crisis|story|trouble|problems?|fighting|meeting|show|ceremony|it all)
  followed_by: in|on|at|with|when|after|last|this|next|{weekday}|{duration} ago|{end}
- pairs: [[begin, start]]
  preceded_by: (?:will|would|(?:set|scheduled|due|expected|slated) to)
  followed_by: (?:in|on|at) (?:{calendar_word}|\d\S*|early|late)|next|this|later|soon|{weekday}|construction|production|operations
  not_in_sentence: he|she|quarterback|pitcher|lineup|game|match|coach|bench|against
  not_followed_by: '{word}{possessive_suffix}'
- pairs: [[began, started]]
  followed_by: (?:his|her|their) (?:{word} )?career|(?:construction|production|operations)(?= {preposition}\b|[.,])
  not_preceded_by: '{have}(?: {adverb})?|and'
- pairs: [[trying, attempting], [tried, attempted], [tries, attempts], [try, attempt]]
  preceded_by: '{subject_pronoun}|who|{be}(?: {adverb})?|{have}(?: {adverb})?|{modal}|while|when|after'
  not_in_sentence: hard|harder|best|tried|try|trying|attempt\w*|murder|charged?|charges|convicted|guilty
  followed_by: 'to (?:{infinitive}|(?!{determiner}\b|{object_pronoun}\b){lowercase} (?:{determiner}|{object_pronoun}))'
  not_preceded_by: '{modal} not|just'
- pairs: [[happened, occurred], [happens, occurs], [happen, occur]]
  preceded_by: |-
    (?:incidents?|accidents?|crash(?:es)?|attacks?|shootings?|explosions?|blasts?|collisions?|events?|changes?|errors?|
    disaster|tragedy|robbery|stabbing|this)(?: {have}| {modal})?(?: {adverb})?
  not_followed_by: to|upon|on to
- pairs: [[buy, purchase]]
  preceded_by: (?:plans?|planned|agreed|able|used|money|deal|right|option|wants?|wanted|looking|order|needs?|afford|them|customers|consumers) to|{modal}
  followed_by: &goods |-
    {modifiers}(?:tickets?|homes?|houses?|property|properties|land|shares|stakes?|goods|products|equipment|cars?|vehicles?|
    aircraft|insurance|bonds|items|supplies|food|weapons|guns?|assets|apartments?|books?|copy|copies)
  not_followed_by: &non_goods '{particle}|{object_pronoun}|{word}sel(?:f|ves)'
- pairs: [[bought, purchased], [buying, purchasing], [buys, purchases]]
  preceded_by: '{subject_pronoun}|who|{have}|{be}|by|and|company|firm'
  followed_by: *goods
  not_followed_by: *non_goods
- pairs: [[bought, purchased]]
  preceded_by: '{be}'
  followed_by: by|for|from|online|at|in \d{4}
  not_in_sentence: votes?|politicians?|judges?|paid|sold|freedom|victory|peace|silence|time|blood
- pairs: [[take part, participate], [takes part, participates], [taking part, participating]]
  followed_by: in
  not_preceded_by: '{determiner}|actively|fully|{adverb}(?<=ly)'
  not_in_sentence: profits?|benefits?|earnings|dividends?|reactions?|plan|medicaid|medicare
- pairs: [[took part, participated]]
  followed_by: in
  not_preceded_by: '(?:{have}|(?:has|have|had)n.t)(?: {word}){0,2}|and|or|{adverb}(?<=ly)'
  not_in_sentence: profits?|benefits?|earnings|dividends?|reactions?|plan|medicaid|medicare
- pairs: [[taken part, participated]]
  preceded_by: '{have}(?: also| already| not| never)?'
  followed_by: in
- pairs: [[set up, establish]]
  preceded_by: to|{modal}
  followed_by: &institution (?:an?|its|their|{number}|new|more) {modifiers}{institution_noun}(?= {after_head}\b|[.,])
  not_in_sentence: as
- pairs: [[set up, established]]
  preceded_by: '{have}(?: {adverb})?|{subject_pronoun}'
  followed_by: *institution
  not_in_sentence: as
- pairs: [[setting up, establishing]]
  followed_by: *institution
  not_in_sentence: as
- pairs: [[established, set up]]
  preceded_by: '{institution_noun},?(?: which| that)? (?:was|were|has been|will be)'
  followed_by: in|by|to|last
- pairs: [[conduct, carry out]]
  preceded_by: to|{modal}
  followed_by: &activity '{modifiers}{activity_noun}(?= {after_head}\b|[.,])'
- pairs: [[conducted, carried out], [conducting, carrying out]]
  followed_by: *activity
- pairs: [[conducted, carried out]]
  preceded_by: '{activity_noun}(?:,? which| that)?(?: {be}| {have} been| {modal} be)?,?'
  followed_by: '{preposition}|{end}|last|earlier'
- pairs: [[focus on, concentrate on]]
  preceded_by: '(?:{modal}|(?:need|needs|wants?|wanted|decided|plans?|continue|able|time|them|us|him|her) to)(?: {adverb})?'
  not_in_sentence: camera|lens|eyes?|beam|light|window|element|cursor|input
- pairs: [[focusing on, concentrating on]]
  preceded_by: '{be}(?: {adverb})?|by|instead of|rather than'
  not_in_sentence: camera|lens|eyes?|beam|light|window|element|cursor|input
- pairs: [[reduce, cut]]
  preceded_by: to|{modal}|help|helps|helped
  followed_by: &cost (?:(?:{possessive_determiner}|the) )?(?:(?:carbon|greenhouse gas|operating|production|labou?r|energy|air|budget|trade) )?{cost_noun}(?= {after_head}\b|[.,])
- pairs: [[reducing, cutting]]
  followed_by: *cost
- pairs: [[improve, enhance], [improving, enhancing], [improves, enhances]]
  followed_by: (?:(?:{possessive_determiner}|the) )?(?:{word} )?(?:efficiency|quality|competitiveness|performance|safety|productivity|experience|transparency|connectivity)
  not_followed_by: (?:{word} )?(?:{preposition}|air|water)
  not_in_sentence: drugs?|doping|substances?|steroids?
- pairs: [[build, construct]]
  preceded_by: to|{modal}
  followed_by: &building (?:an?|the|new|{number}) {modifiers}{building_noun}(?= {after_head}\b|[.,])
  not_followed_by: '{modifiers}bridges?'
- pairs: [[built, constructed]]
  preceded_by: '{building_noun}(?:,? which| that)? (?:{be}|{have} been|{modal} be|{be} being)'
  followed_by: in|by|at|near|between|{end}
- pairs: [[located, situated]]
  preceded_by: (?:is|are|,)
  followed_by: (?:in|on|near|at) (?:the )?(?:{capitalized}|heart|outskirts|(?:north|south|east|west)\w*)
  not_in_sentence: files?|director(?:y|ies)|folders?|police|missing|servers?|menu|code|he|she
- pairs: [[aims, seeks], [aiming, seeking]]
  preceded_by: which|that|it|also|plan|project|initiative|program|programme|bill|campaign|policy|strategy|{be}
  followed_by: to {base_verb}
- pairs: [[allows, enables], [allowing, enabling], [allow, enable]]
  followed_by: (?:users|customers|consumers|developers|readers|viewers|shoppers|researchers|scientists) to
  preceded_by: '(?:app|apps|technology|system|platform|feature|tool|software|service|device|which|that)(?: will| also)?,?'
  not_in_sentence: laws?|rules?|polic(?:y|ies)|regulations?|bill|licen[cs]e\w*|permi\w+|legal\w*|{negation}
- pairs: [[deal with, cope with]]
  preceded_by: (?:struggl\w+|unable|hard|difficult) to
  followed_by: the (?:{word} )?(?:stress|loss|pressure|influx|grief|pain|demand|aftermath)
- pairs: [[tackle, address], [tackling, addressing]]
  preceded_by: to|{modal}|in|of|for|by|at|on
  followed_by: (?:the|this|these|that|such) (?:{word} )?(?:problems?|challenges?|crisis|shortage)|climate change|poverty|inequality
- pairs: [[solve, resolve], [solving, resolving], [solved, resolved]]
  followed_by: (?:the|this|these|that|their) (?:issues?|crisis|problems?)(?= {after_head}\b|[.,])
  not_in_sentence: math\w*|equations?|algorithms?|puzzles?|students?|optimi[sz]\w+|linear
- pairs: [[choose, opt], [chooses, opts], [choosing, opting]]
  followed_by: (?:not )?to {infinitive}
  not_preceded_by: '(?:which|what|who|whom|how|whatever|however|wherever|whichever|where|when|way)(?: {word}){1,3}|{determiner}'
  preceded_by: '{modal}|who|many|people|are|{plural_subject}'
- pairs: [[chose, opted]]
  followed_by: (?:not )?to {infinitive}
  not_preceded_by: '(?:which|what|whom|how|whatever|however|where|when|way|the)(?: {word}){1,3}|{have}(?: {adverb})?|and'
- pairs: [[stay, remain], [stayed, remained], [staying, remaining], [stays, remains]]
  followed_by: (?:calm|silent|competitive|open|closed|unchanged|the same|vigilant|neutral|loyal|afloat|indoors|relevant|anonymous|in (?:power|office|place|business))(?= {after_head}\b|[.,])
  preceded_by: to|{modal}|{have}|{subject_pronoun}
  not_followed_by: silent|anonymous|unchanged
- pairs: [[keep, retain], [keeping, retaining]]
  followed_by: (?:{possessive_determiner}) (?:title|seat|majority|independence|ownership)(?= (?:in|after|despite|as|and)\b|[.,])
- pairs: [[gained, obtained], [gain, obtain], [gaining, obtaining]]
  followed_by: (?:{word} )?(?:approval|permission)(?= (?:from|to|for)\b)
- pairs: [[look at, examine], [looking at, examining], [looked at, examined]]
  preceded_by: '(?:study|report|researchers|review|paper|survey|committee)(?: will| also| {be}| {have})?'
  followed_by: how|whether|the (?:impact|effects?|role|relationship|data)
- pairs: [[talk, speak], [talking, speaking], [talks, speaks]]
  preceded_by: (?:wants?|wanted|chance|opportunity|able|like|willing|time|need|needs|reluctant) to
  followed_by: (?:to|with) (?:him|her|them|us|me|reporters|someone|somebody|people|the (?:media|press)|(?:{possessive_determiner}) (?:family|parents|doctor|children))
- pairs: [[rely on, depend on], [relies on, depends on], [relying on, depending on]]
  followed_by: (?:{word} )?(?:imports|exports|donations|tourism|volunteers|subsidies|aid|coal|oil|agriculture)
  not_preceded_by: ',|{start}|vary|varies|will|would'
- pairs: [[heavily reliant, heavily dependent], [increasingly reliant, increasingly dependent], [too reliant, too dependent], [less reliant, less dependent]]
  followed_by: on (?:{word} )?(?:imports|exports|donations|tourism|subsidies|aid|coal|oil|gas|agriculture|{capitalized})
- pairs: [[speed up, accelerate], [speeding up, accelerating]]
  followed_by: (?:the|its|their) (?:{word} )?(?:process|pace|development|growth|construction|transition|reforms?|implementation|work)
- pairs: [[strengthen, bolster], [strengthening, bolstering], [strengthened, bolstered]]
  followed_by: (?:its|their|his|her|the) (?:{word} )?(?:position|presence|defen[cs]es?|case|economy|security|capabilities|reputation)
- pairs: [[highlights, underlines], [highlighted, underlined], [highlighting, underlining]]
  followed_by: the (?:importance|need|urgency|extent|difficulty|challenges?)
  not_preceded_by: 'he|she|{capitalized}(?: also)?'
- pairs: [[sparked, triggered], [sparking, triggering]]
  followed_by: (?:an? )?(?:{word} )?(?:protests|outrage|debate|controversy|concerns?|fears|backlash|criticism|speculation|outcry|anger|riots)
  not_followed_by: '{preposition}'
- pairs: [[meet, satisfy], [meeting, satisfying]]
  preceded_by: to|{modal}
  followed_by: (?:the |their |its )?(?:growing |rising |increasing |consumer |market |domestic )?(?:demand|needs|requirements|criteria)
- pairs: [[consists of, is composed of]]
  preceded_by: (?:team|group|committee|panel|board|delegation|council)(?:,? which)?
- pairs: [[made up of, composed of]]
  preceded_by: is|are|was|were|be|,|team|group|committee|panel
- pairs: [[handed out, distributed], [handing out, distributing]]
  followed_by: (?:free )?(?:leaflets|flyers|fliers|pamphlets|blankets|food|water|gifts)(?= to\b|[.,])
- pairs: [[be held, take place]]
  preceded_by: &held_event |-
    (?:meeting|talks|summit|elections?|event|ceremony|conference|forum|festival|games|tournament|vote|referendum|funeral|
    exhibition|session|championships?|concert)(?:,? which)? (?:will|would|(?:is|are) (?:due|scheduled|expected|set) to)
  followed_by: (?:in|on|at|from|next|this|later|{weekday})
  not_in_sentence: by
- pairs: [[was held, took place]]
  preceded_by: (?:meeting|summit|election|event|ceremony|conference|forum|festival|tournament|vote|referendum|funeral|session|concert)(?:,? which)?
  followed_by: (?:in|on|at|from|last|{weekday})
  not_in_sentence: by|and
- pairs:
    [[to work, working], [to grow, growing], [to use, using], [to do, doing], [to make, making], [to provide, providing],
     [to support, supporting], [to invest, investing], [to build, building], [to develop, developing], [to serve, serving],
     [to operate, operating], [to play, playing], [to expand, expanding], [to rise, rising], [to push, pushing],
     [to monitor, monitoring], [to improve, improving], [to offer, offering], [to pay, paying], [to look, looking]]
  preceded_by: (?:will|would|to|must|should|can) continue
  followed_by: '{preposition}|{determiner}|{end}|so|closely|together|hard'
  not_followed_by: like|at {subject_pronoun}
  not_in_sentence: and|or|but
- pairs: [[boost, increase], [boosting, increasing]]
  preceded_by: to|{modal}|at|by|help|helps
  followed_by: (?:its |their )?(?:sales|production|exports|productivity|revenues?|profits|output|investment|spending|capacity|trade)(?= {after_head}\b|[.,])
- pairs: [[called, named]]
  preceded_by: an? (?:{word} )?(?:company|firm|group|startup|start-up|project|robot|village|town|restaurant)
  followed_by: '{capitalized}(?: {capitalized})*(?=[.,]| that| which)'
- pairs: [[spoke to, spoke with], [spoken to, spoken with], [talked to, talked with]]
  dialect: american
  followed_by: (?:him|her|them|{capitalized})
  not_in_sentence: really|crowd|audience|conference|congress
- pairs: [[create, generate], [creating, generating], [creates, generates], [created, generated]]
  followed_by: (?:(?:more|new|{number}|thousands of|millions of|hundreds of) ){1,2}jobs|(?:more |new )?(?:wealth|buzz|demand for)
- pairs: [[attract, draw], [attracts, draws], [attracting, drawing]]
  followed_by: (?:(?:more|large|big|huge|enormous|{number}|thousands of|millions of|hundreds of) )(?:visitors|tourists|crowds|customers|viewers|spectators)
- pairs: [[attracted, drew]]
  followed_by: (?:(?:more|large|big|huge|enormous|widespread|international|national|{number}|thousands of|millions of|hundreds of) )(?:visitors|tourists|crowds|viewers|spectators|attention|criticism)
  not_preceded_by: '{have}(?: {word}){0,2}|and|{be}'
- pairs: [[attracted, drawn]]
  preceded_by: '{have}(?: {adverb})?'
  followed_by: (?:{word} )?(?:visitors|tourists|crowds|viewers|attention|criticism|interest from)
- pairs: [[pose, present], [poses, presents], [posed, presented], [posing, presenting]]
  followed_by: (?:an? )?(?:(?:serious|major|significant|new|real|big|particular|unique) )?(?:challenges?|problems?|dilemma)(?= (?:for|to)\b)
  not_followed_by: (?:{word} ){1,3}to (?:the )?(?:class|students|audience|board)
- pairs: [[face, confront], [faces, confronts], [facing, confronting]]
  preceded_by: challenges?|problems?|issues?|threats?
  followed_by: the (?:world|country|nation|industry|sector|region|city|government)
- pairs: [[reached, hit]]
  followed_by: an? (?:new )?(?:record|all-time|\w+-year|\w+-month) (?:high|low)
- pairs: [[totaled, amounted to]]
  dialect: american
  followed_by: '{money}|{numeral} (?:million|billion|trillion)'
- pairs: [[totalled, amounted to]]
  dialect: british
  followed_by: '{money}|{numeral} (?:million|billion|trillion)'
- pairs: [[achieve, attain], [achieving, attaining]]
  followed_by: (?:the|this|that|these|those|{possessive_determiner}) (?:goals?|objectives?)(?= {after_head}\b|[.,])
- pairs: [[encourage, foster], [encouraging, fostering]]
  followed_by: (?:innovation|creativity|cooperation|collaboration|entrepreneurship|dialogue|competition)(?= {preposition}\b|[.,]| and\b)
  not_followed_by: '{word} to'
  preceded_by: to|{modal}|by|at|in|of
- pairs: [[fight, combat], [fighting, combating]]
  preceded_by: to|in|at|on|for|of|help|helps
  followed_by: (?:climate change|global warming|terrorism|corruption|poverty|pollution|crime|extremism|inflation|fraud)(?= {after_head}\b|[.,])
- pairs: [[protect, safeguard], [protecting, safeguarding]]
  followed_by: (?:the|{possessive_determiner}) (?:{word} )?(?:interests|environment|integrity|future)(?= (?:of|and|in)\b|[.,])
- pairs: [[ease, relieve], [easing, relieving]]
  preceded_by: to|{modal}|help|helps|by|at
  followed_by: (?:the )?(?:traffic )?(?:pressure|congestion|burden|strain|overcrowding)
- pairs: [[expand, broaden], [expanding, broadening]]
  followed_by: (?:the|{possessive_determiner}) (?:scope|reach|range|horizons|appeal|knowledge|customer base)
- pairs: [[go ahead, proceed]]
  preceded_by: to|{modal}
  followed_by: with (?:the|{possessive_determiner}|plans)|as (?:planned|scheduled)
- pairs: [[comes after, follows]]
  preceded_by: (?:move|decision|announcement|news)
  followed_by: (?:an?|the) {event}(?= (?:of|in|on|with|at|between)\b|[.,])
  not_followed_by: '[^,]* {finite_verb}'
- pairs: [[return, go back]]
  preceded_by: (?:want|wants|wanted|decided|had|have|has|forced|able|plans?|hopes?|allowed) to
  followed_by: to (?:work|school|college|(?:his|her|their) (?:home|homes|hometown|jobs?))
- pairs: [[find out, learn]]
  preceded_by: '{start}to|want to|here to'
  followed_by: more(?= about\b|[.,])
- pairs: [[receive, get]]
  preceded_by: '(?:will|would|can|could)(?: also)?'
  followed_by: an? (?:free|discount|refund|notification|email|text message|bonus|share|chance)(?<!chance)
- pairs: [[seek, look for], [seeking, looking for], [seeks, looks for]]
  followed_by: (?:new )?(?:ways to|opportunities|alternatives|solutions)
  not_preceded_by: '{determiner}|actively'

# Nouns.
- pairs: [[companies, firms]]
  not_in_sentence: &non_business |-
    law|legal|accounting|audit\w*|partnerships?|theat(?:er|re)s?|dance|ballet|opera|battalions?|infantry|soldiers|troops|firefighters|
    trust|guaranty|safe-deposit|holding|limited|shell|firms?|company|companies
  preceded_by: |-
    {nationality}|tech|technology|internet|many|some|other|most|these|such|both|several|more|two|small|smaller|
    large|big|larger|bigger|largest|biggest|major|leading|energy|manufacturing|start-?up|financial|pharmaceutical|that|for|help|helps|
    the|of|with|by|to|from|and|{number}|\w+-(?:based|owned)|{infinitive}|{start}
  not_followed_by: '(?!{after_head}\b|{infinitive}\b|like\b|such\b|{gerund}\b|{adverb}\b|have\b){word}|of|up'
- pairs: [[company, firm]]
  # A law firm is not a company, and a ballet company is not a firm.
  in_sentence: |-
    shares|shareholders?|stock|investors?|revenues?|sales|profits?|earnings|customers?|users|products?|markets?|brands?|
    factory|factories|stores|apps?|software|tech|technology|devices?|start-?up|sells?|{money}
  not_in_sentence: *non_business
  not_preceded_by: (?:for|enjoy\w*|keep|kept|like\w*|love\w*) the
  possessive: true
  preceded_by: '(?:the|a|an|each|another|this)(?: (?:{nationality}|[\w.]+-(?:based|owned)|tech|technology|software|start-?up|biotech|engineering|{capitalized}(?<=ese|ian|ish|ean)))?'
  followed_by: '{possessive_suffix}|{finite_verb}|also|now|currently|that|which|whose|in|to|for|with|and (?:its|the)|\.$|, (?:which|said|says)'
- pairs: [[country, nation]]
  preceded_by: the
  followed_by: '{possessive_suffix} (?!side)'
  not_in_sentence: &non_state |-
    nations?|country|countries|trib(?:e|es|al)|indigenous|native|aboriginal|scotland|wales|taiwan|hong kong|kurd\w*|catal\w+|quebec|palestin\w+
  possessive: true
- pairs: [[kind of, type of]]
  not_followed_by: thing|stuff|money|like|way|a|an|guy|{gerund}|{participle}|the
  not_in_sentence: &data_type data|values?|variables?|objects?|arguments?|parameters?|functions?|returns?|fields?|class|cancers?|diabetes|cells?|blood|virus
  preceded_by: 'this|what|any|new|different|every|another|particular|certain|specific'
- pairs: [[types of, kinds of]]
  preceded_by: these|those|what|different|various|other|many|certain|new|both|several|the|{number}
  not_followed_by: things|stuff|ways
  not_in_sentence: *data_type
- pairs: [[opportunity, chance]]
  preceded_by: '(?:give|gives|gave|given|giving|offer|offers|offered|get|gets|got|had|miss|missed|welcomed?)(?: {word}){0,2} the'
  followed_by: to (?:meet|see|learn|speak|talk|work|show|visit|explore|experience|participate|take part|ask|discuss|share|try|hear|study|respond|travel|play)
- pairs: [[impact on, effect on], [impacts on, effects on]]
  preceded_by: negative|positive|little|no|profound|major|immediate|lasting|limited|huge|enormous|big|devastating|potential|any
- pairs: [[an impact on, an effect on]]
  preceded_by: '{have}'
- pairs: [[photos, photographs]]
  not_preceded_by: he|she|who|that|which|also|often|{capitalized}
  followed_by: of|from|taken|show|showed|showing|were|are|posted|that|in|on|and|with|{end}
- pairs: [[photo, photograph]]
  preceded_by: a|the|this|one|his|her
  followed_by: of|taken|shows|showed|showing|was|posted
- pairs: [[phone, telephone]]
  followed_by: interview|conversations?|calls?
  not_preceded_by: cell|mobile|smart|satellite|cellular|cordless|pay
- pairs: [[by phone, by telephone]]
  followed_by: '{end}|from|on|with|that|or|and'
- pairs: [[goal, aim]]
  preceded_by: (?:the|our|its|their|whose|main|ultimate|primary|overall)
  followed_by: (?:is|was) to {infinitive}
- pairs: [[goal of, aim of]]
  preceded_by: with the
  followed_by: '{gerund}'
- pairs: [[parts of, areas of]]
  preceded_by: some|many|other|different|several|certain|various|poorer|remote|rural
  followed_by: the (?:country|nation|world|city|state|region|province)
- pairs: [[range of, variety of]]
  not_in_sentence: ranging|varying
  preceded_by: a wide
  not_followed_by: '{number}|values|prices|temperatures|frequencies|motion|ages|incomes|outcomes|estimates|speeds|sizes|error'
- pairs: [[a series of, a string of]]
  followed_by: (?:{word} )?(?:attacks|scandals|incidents|setbacks|defeats|victories|bombings|robberies|failures|injuries|accidents|losses)
- pairs: [[role in, part in]]
  preceded_by: (?:play|plays|played|playing) an? (?:important|key|major|big|large|significant|vital|crucial|active|central|bigger|larger|greater)
  not_in_sentence: films?|movies?|series|drama|actor|actress|musical|production
- pairs: [[obstacles, hurdles], [obstacle, hurdle]]
  preceded_by: major|main|biggest|largest|regulatory|bureaucratic|significant|substantial|another|technical|political
- pairs: [[advantages of, benefits of], [drawbacks, disadvantages]]
  preceded_by: the (?:main|many|obvious)
- pairs: [[pace of, speed of]]
  followed_by: (?:change|development|reform|innovation|recovery)
  not_preceded_by: (?:up|accelerat\w+|keep|set|sets|slow\w*) the
- pairs: [[country, nation]]
  preceded_by: |-
    (?:across|throughout) the|the (?:entire|whole)|(?:first|only|largest|biggest|populous|poorest|richest|developing|developed|
    european|asian|african|american|arab|western|sovereign|any other|no other|host)
  followed_by: '{after_head}'
  not_in_sentence: *non_state
- pairs: [[relations, ties]]
  preceded_by: bilateral|diplomatic|economic|trade|closer|friendly|warmer|strained|(?:improve|strengthen|deepen|restore|normali[sz]e)
  followed_by: '{after_head}'
  not_in_sentence: relations|ties|normal|committee|council
- pairs: [[agreement, deal]]
  preceded_by: (?:trade|nuclear|peace|ceasefire|cease-fire|climate)|(?:under|signed|signing|terms of|part of) (?:the|this)
  followed_by: '{after_head}'
  not_preceded_by: free trade|{capitalized} {word}(?<!the)(?<!this)
  not_in_sentence: &legal_agreement agreements?|deals?|plea|prosecut\w+|licen[cs]e|users?|you|court
- pairs: [[an agreement, a deal]]
  preceded_by: sign|signs|signed|signing|reach|reaches|reached|reaching|negotiate|negotiated|negotiating|under
  followed_by: '{after_head}'
  not_in_sentence: *legal_agreement
- pairs: [[industry, sector]]
  preceded_by: |-
    (?:the|{possessive_suffix}|its) (?:manufacturing|tech|technology|energy|banking|tourism|retail|insurance|construction|mining|
    steel|coal|aviation|automotive|auto|shipping|telecommunications|hospitality|pharmaceutical|logistics|real estate|oil|gas|e-commerce)
  followed_by: '{after_head}'
  not_in_sentence: industry|industries|sectors?
- pairs: [[measures, steps]]
  preceded_by: '(?:take|takes|took|taken|taking)(?: (?:further|additional|extra|concrete|necessary|immediate|urgent|appropriate|several))?'
  followed_by: to {infinitive}|against
- pairs: [[comments, remarks]]
  preceded_by: (?:made (?:the|these|his|her|similar)|his|her|{possessive_suffix})
  followed_by: came|come|were|at|during|about|in an interview|drew|followed
  not_in_sentence: code|online|facebook|twitter|posts?|posted|written|draft|tweet\w*
- pairs: [[television, TV]]
  followed_by: shows?|series|stations?|channels?|networks?|interview|programs?|programmes?|cameras?|viewers|ads?|commercials?|screens?|sets?|drama
  not_preceded_by: '{capitalized}(?<!the)(?<!\ba)'
  not_followed_by: '{capitalized}'
- pairs: [[on television, on TV]]
  followed_by: '{after_head}'
- pairs: [[the next, the following]]
  followed_by: (?:day|morning)(?= {after_head}\b|[.,])
  not_preceded_by: over|for|in|within|to
- pairs: [[people, individuals]]
  preceded_by: wealthy|high-income|like-minded
- pairs: [[effort, attempt]]
  preceded_by: (?:last-ditch|desperate|failed|unsuccessful|apparent)
  followed_by: to {infinitive}
- pairs: [[share of, proportion of]]
  preceded_by: (?:large|larger|big|bigger|small|smaller|high|higher|growing|increasing|significant|greater)
  followed_by: (?:the )?(?:population|people|women|men|voters|students|workers|households|adults|children|respondents)
  not_preceded_by: big|bigger
- pairs: [[problems, difficulties]]
  preceded_by: (?:financial|technical|economic|practical|logistical)
  followed_by: '{after_head}'
  not_in_sentence: problems|difficulties|solv\w+|resolv\w+|fix\w*

# Adjectives and adverbs.
- pairs: [[largest, biggest]]
  followed_by: &measurable |-
    (?:(?!(?:{preposition}|{auxiliary}|and)\b){word} ){0,2}(?:econom(?:y|ies)|markets?|cit(?:y|ies)|compan(?:y|ies)|firms?|banks?|
    producers?|exporters?|importers?|suppliers?|makers?|manufacturers?|retailers?|operators?|providers?|investors?|shareholders?|
    employers?|lenders?|partners?|consumers?|buyers?|airports?|airlines?|ports?|islands?|part(?:y|ies)|unions?|groups?|sources?|
    shares?|increases?|rises?|drops?|declines?|projects?|contributors?|donors?|carriers?|networks?|chains?|plants?|factory|
    factories|crowds?|audiences?|businesses|corporations?|organi[sz]ations?|institutions?|industry|industries|sectors?|funds?|
    stakes?|investments?|acquisitions?|automakers?|carmakers?|insurers?|developers?|towns?|countries|nations|collections?|
    facility|facilities|hospitals?|schools?|ships?|screens?|houses?|buildings?|budgets?)(?= {after_head}\b|[.,]|$)
  not_followed_by: '{modifiers}(?:part|partner)(?<!trading partner)(?<!trade partner)'
- pairs: [[largest, biggest]]
  followed_by: in (?:the world|the country|the nation|{capitalized})|of its kind
- pairs: [[largest, biggest]]
  preceded_by: '(?:world|country|nation|state|city|region|{capitalized}){possessive_suffix}(?: (?:second|third|fourth|fifth))?|(?:second|third|fourth|fifth)'
  followed_by: (?:(?!{preposition}\b){word} ){1,3}(?:company|firm|producer|maker|group|operator|provider|platform|market|cent(?:er|re)|fair|festival|show|event|park|farm|field|mine|store|site)
- pairs: [[second-largest, second-biggest], [third-largest, third-biggest], [fourth-largest, fourth-biggest], [fifth-largest, fifth-biggest]]
  not_followed_by: '{modifiers}(?:number|star|name|problem|mistake|surprise|hit|fear|worry|concern|threat|challenge|issue|reason|win|story|game|day|fan|rival)'
- pairs: [[larger, bigger]]
  followed_by: *measurable
  not_preceded_by: the|{possessive_determiner}
- pairs: [[larger, bigger]]
  followed_by: than (?:that|those|expected|last|usual|average|previous\w*)
  not_preceded_by: (?:loom|writ)\w*
- pairs: [[large, big]]
  followed_by: (?:companies|firms|corporations|banks|cities|crowds?|retailers|investors|screens?|house|houses|chunk|projects|institutions|factories|ships)(?![-'’])
  not_preceded_by: the|by and|at|{number}
- pairs: [[huge, enormous]]
  followed_by: |-
    (?:amounts?|potential|impact|effect|pressure|success|challenges?|numbers?|costs?|demand|growth|benefits?|opportunit(?:y|ies)|
    influence|damage|losses|profits?|sums?|changes?|difference|increase|task|crowds?|gap|risks?|burden|support|progress|market|
    investments?|scale|size|volumes?|quantities|debts?|advantages?|contributions?|popularity|interest|effort|power|range|variety)
- pairs: [[hugely, enormously]]
  followed_by: popular|successful|important|influential|expensive|profitable|valuable
- pairs: [[entire, whole]]
  preceded_by: the|{possessive_determiner}
  followed_by: |-
    (?:country|nation|world|region|city|town|community|family|team|industry|process|system|year|season|life|lives|career|population|
    economy|project|area|day|night|building|sector|market|company|firm|state|village|school|group|continent|book|film|game|trip|planet)(?![-])
- pairs: [[additional, extra]]
  followed_by: |-
    {money}|{numeral} {lowercase}|(?:costs?|money|funding|funds|cash|income|revenue|staff|resources|support|capacity|space|seats|fees?|
    work|pressure|help|features|protection|layer|spending|security|troops|flights|training|expenses?|burden|effort)(?![-])
  not_preceded_by: little|bit|that|some|go the
- pairs: [[further, additional]]
  preceded_by: no|for|any|provide[ds]?|providing|without|give|gave|offer|offered|release[ds]?
  followed_by: information|details
- pairs: [[difficult, hard]]
  preceded_by: '(?:{be}|it|[''’]s|becomes?|became|becoming|proved?)(?: very| so| too| extremely| increasingly| often| still| also| not| especially| particularly)?'
  followed_by: to {infinitive}|for (?:{word} ){1,3}to {infinitive}
  not_preceded_by: '(?:hit|work|push|fight|fought|try|tri|press|kick)\w* it(?: {word})?'
- pairs: [[more difficult, harder]]
  preceded_by: '(?:{be}|(?:make|makes|made|making) it|becomes?|became|becoming)(?: even| much| far)?'
  followed_by: to {infinitive}|for (?:{word} ){1,3}to {infinitive}
- pairs: [[difficult, tough]]
  followed_by: (?:decisions?|choices?|task|challenge|year|situation|times|period)(?![-])
  not_preceded_by: more|most|less|least|and|,
- pairs: [[main, principal]]
  preceded_by: the|{possessive_determiner}|{possessive_suffix}|{number}
  followed_by: (?:reasons?|causes?|sources?|aims?|goals?|objectives?|purpose|concerns?|drivers?|obstacles?|hurdles?|factors?|rivals?|task|focus|difference|advantages?|benefits?|targets?|themes?|competitors?|suppliers?|markets?|exports?|attraction)(?= {after_head}\b|[.,]| why\b)
- pairs: [[crucial, vital]]
  followed_by: role|part|importance|to|for|that|step|component|element|information|work
  not_preceded_by: (?:remains?|still|young and)
- pairs: [[rapidly, quickly]]
  preceded_by: '(?:grow|grows|grew|grown|growing|expand\w*|spread\w*|chang\w+|evolv\w+|develop\w*|ris(?:e|es|en|ing)|rose|increas\w+|deteriorat\w+)(?: so| very| more)?'
  followed_by: '{end}|in|over|since|and|that|as|than|during'
- pairs: [[quickly, swiftly]]
  followed_by: (?:moved|responded|rejected|condemned|dismissed|removed|followed|approved|denied)
- pairs: [[completely, entirely]]
  followed_by: different|new|separate|unrelated|dependent|free|wrong|unexpected|absent
  not_preceded_by: '{negation}'
- pairs: [[sharply, steeply]]
  preceded_by: rose|risen|rise|rising|fell|fallen|fall|falling|dropped|climbed|declined|increased
- pairs: [[very, highly]]
  followed_by: (?:competitive|successful|effective|profitable|efficient|unusual|controversial|influential|popular|complex)(?![-])
  not_preceded_by: '{negation}(?: {word})?|the|most|more|so|very'
- pairs: [[extremely, exceedingly]]
  followed_by: rare
- pairs: [[expensive, costly]]
  preceded_by: (?:too|more|less|very|prohibitively|extremely)
  followed_by: to {infinitive}|than|for
- pairs: [[wealthy, affluent]]
  followed_by: families|consumers|neighbou?rhoods?|suburbs?|areas|households|residents|customers|communities
- pairs: [[enough, sufficient]]
  followed_by: (?:funds|resources|information|capacity|supplies|funding|capital|data) to
  preceded_by: '{have}|provide[ds]?|without|with|lacks?|lacked'
- pairs: [[annual, yearly]]
  followed_by: income|salary|output|fee|basis|average|budget|cost
- pairs: [[worldwide, globally]]
  preceded_by: people|users|employees|customers|stores|units|sold|copies|million|billion
  followed_by: '{end}'
- pairs: [[ongoing, continuing]]
  preceded_by: the|its|their|an?
  followed_by: efforts?|debate|dispute|conflict|crisis|problems?|struggle|violence|commitment|support|talks|discussions
- pairs: [[upcoming, forthcoming]]
  preceded_by: the|{possessive_determiner}|{possessive_suffix}
  followed_by: (?:{word} )?(?:elections?|book|album|film|movie|visit|meeting|summit|season|talks|events?|report|tour|release)
- pairs: [[growing, increasing]]
  preceded_by: the|to|with|{start}|amid|despite|{possessive_suffix}|its|their
  followed_by: (?:demand|popularity|importance|interest|concerns?|influence|competition|pressure|need|awareness|numbers? of)(?<!to)
  not_preceded_by: (?:key|committed|view|addition|approach|way|contribut\w+|vital|essential) to
- pairs: [[a growing, an increasing]]
  followed_by: number|demand|interest|share|role|proportion|need|trend|amount
- pairs: [[latest, most recent]]
  preceded_by: the|{possessive_determiner}|{possessive_suffix}
  followed_by: (?:data|figures|report|survey|poll|quarter|book|album|film|incident|attack|statistics|estimates?|study|round|example|edition)(?![-])
- pairs: [[previous, preceding]]
  preceded_by: (?:in|from|over|than|with|to) the
  followed_by: (?:year|quarter|month|week|decade)(?![-])
- pairs: [[current, present]]
  preceded_by: the|its|their
  followed_by: (?:situation|system|form|circumstances|pace|crisis|arrangements?)(?= {after_head}\b|[.,])
- pairs: [[an important, a significant]]
  followed_by: (?:role|step|milestone|contribution)(?= {after_head}\b|[.,]| forward| towards?)
- pairs: [[key, central]]
  preceded_by: a
  followed_by: (?:role|part|element|component|theme|plank|figure)(?= (?:in|of)\b)
  not_in_sentence: database|keyboard|encrypt\w*|dictionary|hash|table|index
- pairs: [[many, numerous]]
  preceded_by: on|been|are|were|won|received|faced|made|despite|with|through|{have}
  followed_by: (?:occasions|times|examples|studies|attempts|challenges|awards|reports|complaints|problems|obstacles|opportunities)
  not_preceded_by: '{negation}(?: {word}){0,2}'
- pairs: [[leading, top]]
  preceded_by: (?:world|country|nation|{capitalized}){possessive_suffix}
  followed_by: (?:universities|scientists|experts|brands|researchers|artists|economists|players|chefs|designers|athletes)(?= {after_head}\b|[.,])
- pairs: [[a large, a big]]
  followed_by: (?:part|chunk|share|increase|drop|gap|margin|crowd|audience|market|company|firm|city|house|investment|stake)(?= (?:of|in|between|for|with)\b|[.,])
  not_preceded_by: to|in|play\w*
- pairs: [[broad, wide]]
  preceded_by: a
  followed_by: array|spectrum|swath|swathe|consensus|audience
- pairs: [[strong, robust]]
  followed_by: (?:economic )?(?:growth|demand|sales|recovery)(?= {after_head}\b|[.,])
  not_preceded_by: more|most|less|very|how|too
- pairs: [[fierce, intense]]
  followed_by: (?:competition|debate|criticism|fighting|rivalry|opposition)(?![-])
- pairs: [[immediately after, right after]]
  not_preceded_by: '{determiner}|{be}|turn\w*|all'
  followed_by: the|{subject_pronoun}|{gerund}
  preceded_by: '{start}|,|(?-i:[a-z]{3,}ed)|came'
- pairs: [[eventually, ultimately]]
  preceded_by: '{subject_pronoun}|was|were|but|who'
  followed_by: (?:decided|agreed|chose|settled|won|became|led|rejected|released|dropped|abandoned|forced|sold|approved)
- pairs: [[originally, initially]]
  preceded_by: was|were|had
  followed_by: planned|scheduled|intended|expected|slated|set to|due
- pairs: [[increasingly, more and more]]
  preceded_by: (?:becom(?:e|es|ing)|became|grow(?:s|ing|n)?|grew)
  followed_by: popular|important|difficult|common|complex|clear|aware|dependent|reliant|competitive|concerned|worried|frustrated|sophisticated

# American English.
- pairs: [['{dated_verb}', '{dated_verb} on']]
  dialect: american
  followed_by: '{weekday}(?![-''’])(?! {capitalized})'
  not_preceded_by: ','
- pairs: [[movie, film], [movies, films]]
  dialect: american
  preceded_by: (?:horror|action|hollywood|animated|feature-length|superhero|blockbuster|favorite)
- pairs: [[met with, met], [meet with, meet]]
  dialect: american
  followed_by: (?:his|her) (?:{word} )?counterpart|(?:president|prime minister) {capitalized}
  not_in_sentence: first|never|{be}
- pairs: [[stores, shops]]
  dialect: american
  preceded_by: small|local|specialty|souvenir|clothing
- pairs: [[figure out, work out], [figuring out, working out]]
  dialect: american
  followed_by: how|what|why|whether
  not_preceded_by: things|it|will|would

# British English.
- pairs: [[while, whilst], [among, amongst]]
  dialect: british
  not_preceded_by: 'an?|the|worth(?: {word})?|little|short|long|good|some|to'
- pairs: [[shops, stores]]
  dialect: british
  preceded_by: high[ -]street|retail|clothing
- pairs: [[at the weekend, over the weekend]]
  dialect: british
  preceded_by: '{participle}|{irregular_past}'
  followed_by: '{end}'
- pairs: [[different from, different to]]
  dialect: british
  followed_by: the|that|those|what|other
  preceded_by: very|quite|completely|entirely|{be}
  not_in_sentence: look\w*|seem\w*|sound\w*
- pairs: [[learned, learnt]]
  dialect: british
  preceded_by: '{have}|{subject_pronoun}'
  followed_by: from|to|how|about
