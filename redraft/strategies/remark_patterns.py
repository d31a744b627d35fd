# ruff: noqa: RUF001
"""The phrases that identify a model's remarks. All patterns expect lowercase text with ASCII apostrophes.

Languages: English, French, German, Spanish, Italian, Portuguese, Dutch, Polish, Russian, Chinese and Japanese.
"""

import regex


def _join_alternatives(*alternatives: str) -> str:
    return f"(?:{'|'.join(alternatives)})"


def _compile_alternatives(*alternatives: str) -> regex.Pattern[str]:
    return regex.compile(_join_alternatives(*alternatives))


# Prefaces.
_ACKNOWLEDGEMENT = _join_alternatives(
    r"sure(?: thing)?|certainly|of course|absolutely|ok(?:ay)?|alright|all right|got it|understood|no problem|gladly",
    r"great(?: question| idea)?|you're (?:absolutely )?right|you are right|good (?:catch|point)|as requested",
    r"(?:i'd be |i would be |i'm )?(?:happy|glad) to (?:help|assist)(?: you)?(?: with (?:that|this))?",
    r"(?:i can|let me) (?:help(?: you)? with|do|write|fix) (?:that|this)(?: for you)?|happy to",
    r"thanks?(?: you)? for (?:(?:the|your) (?:feedback|clarification)|(?:pointing|catching) that(?: out)?)",
    r"(?:i apologi[sz]e|(?:my )?apologies|(?:i'm )?sorry) (?:for|about) (?:that|the (?:\w+ )?"
    r"(?:confusion|mistake|error|oversight)s?)(?: in my previous \w+)?|based on (?:the|your) \w+(?: provided)?",
    r"bien sûr|certainement|d'accord|avec plaisir|natürlich|gerne?|klar|selbstverständlich|claro(?: que s[íi]m?)?",
    r"por supuesto|desde luego|certo|certamente|com certeza|natuurlijk|zeker|oczywiście|jasne|конечно|хорошо",
    r"当然(?:可以)?|好的|没问题|はい|もちろん(?:です)?|(?:承知|了解)(?:いた)?しました|かしこまりました",
)
_PRESENTATION = _join_alternatives(
    r"here(?:'s| is| are| it is| you go)|below(?: is| are|,? you'll find)|the following is|please find",
    r"voici|voilà|hier (?:ist|sind|kommt|is|zijn)|aquí (?:está|tienes|tiene|va)n?|a continuación|ecco(?:ti)?",
    r"aqui (?:está|estão|vai)|segue|oto|вот",
)
_CJK_PRESENTATION = r"以下|下面是|这是|這是|こちら[がは]|[\p{Han}\p{Katakana}ー]{1,12}は(?:以下|次)の"
ACKNOWLEDGEMENTS = regex.compile(rf"(?:¡?{_ACKNOWLEDGEMENT} ?(?:[!.,！。，、—–]+|- ) *)+")
PRESENTATION = _compile_alternatives(rf"{_PRESENTATION}\b", _CJK_PRESENTATION)
# The head of the noun phrase, so that "Here is why this version is faster" does not match.
_MODIFIERS = r",? (?:(?!(?:of|for|to|in|on|that|why|what|how|where|when|who)\b)[\w'-]+,? ){0,6}?(?:l'|un')?"
_REVISION_NOUNS = _join_alternatives(
    r"version|draft|translation|rewrite|revision|attempt|text|json|code|paragraph|sentence|traduction|texte|brouillon",
    r"übersetzung|fassung|entwurf|traducción|versión|texto|borrador|traduzione|versione|testo|bozza|tradução|versão",
    r"vertaling|versie|tekst|tłumaczenie|wersja|перевод|версия|вариант|текст",
)
_MESSAGE_NOUNS = _join_alternatives(
    r"e-?mail|letter|message|reply|response|note|memo|announcement|invitation|apology|lettre|courriel|réponse",
    r"nachricht|antwort|correo|carta|mensaje|respuesta|lettera|messaggio|risposta|mensagem|resposta|письмо",
)
_GENRE_NOUNS = _join_alternatives(
    r"summary|description|poem|haiku|limerick|sonnet|song|story(?! of)|essay|article|post|tweet|caption|copy|slogan",
    r"tagline|headline|title|bio|outline|table|readme|page|document|script|function|speech|joke|riddle|answer",
    r"résumé|poème|zusammenfassung|\w*beschreibung|gedicht|resumen|descripción|poema|riassunto|descrizione|poesia",
    r"resumo|descrição|samenvatting|\w*beschrijving|opis|описание|стихотворение",
)
NAMES_REVISION = _compile_alternatives(
    rf"{_PRESENTATION}{_MODIFIERS}{_REVISION_NOUNS}s?\b(?! of (?:events|the (?:app|software)))",
    r"here (?:it is|you go)\W*$|.{0,40}(?:翻译|翻譯|译文|版本|修改|改写|润色|草稿|翻訳|語訳|英訳"
    r"|和訳|修正|改訂|下書き)",
)
NAMES_MESSAGE = _compile_alternatives(
    rf"{_PRESENTATION}{_MODIFIERS}{_MESSAGE_NOUNS}s?\b", r".{0,40}(?:邮件|回复|メール|返信)"
)
NAMES_GENRE = _compile_alternatives(
    rf"{_PRESENTATION}{_MODIFIERS}{_GENRE_NOUNS}s?\b",
    r".{0,80}(?:you (?:asked for|requested)|as requested|\d+[ -]words?\b|摘要|描述|文案|诗|要約|説明文|紹介文|詩)",
)
HEAD_NOUN = regex.compile(rf"{_PRESENTATION}{_MODIFIERS}(\w+)(?= (?:for|about|on|of|that|with)\b| ?:)")
REVISION_LABEL = regex.compile(
    r"(?:revised|rewritten|corrected|improved|edited|shortened|translated) (?:version|draft|text)"
)
TRANSLATION_LABEL = regex.compile(
    r"(?:the )?(?:(?:english|french|german|spanish|italian|portuguese|chinese|japanese) )?translation(?: is)?:"
)
FIRST_PERSON_PLURAL = regex.compile(r"\b(?:we|our|us|notre|nos|unsere?[mnrs]?|nuestr[oa]s?|nostr[oaie]|noss[oa]s?)\b")

# Closings.
_OFFER = _join_alternatives(
    r"(?:please |just |do )?let me know|(?:please )?(?:feel free|don't hesitate) to|would you like|do you want me",
    r"want me to|if you(?:'d| would| need| want| like| prefer| have)|is there anything|shall i|should i",
    r"(?:do you want|need) (?:a|any)\b|i can (?:also|make|adjust)|(?:i'm |i'd be )?happy to",
    r"n'hésite[sz]? pas|(?:dites|dis|faites|fais)-moi|si vous (?:souhaitez|voulez|avez)|(?:souhaitez|voulez)-vous",
    r"lass(?:en sie| es)? mich|sag(?:en sie)? (?:mir )?bescheid|(?:wenn|falls) (?:du|sie)|möchte(?:st du|n sie)",
    r"avísame|házmelo saber|dime si|no dudes? en|si (?:necesitas?|quieres|deseas?)|¿(?:quieres|te gustaría)",
    r"fammi sapere|se (?:vuoi|hai bisogno|desideri|precisar|quiser)|(?:me avise|avise-me)|laat (?:het )?me",
    r"daj (?:mi )?znać|дайте (?:мне )?знать|если (?:вам )?нуж|如果?[您你]?(?:还)?(?:需|有)|(?:他に"
    r"|何か|ご不明|必要であれば)",
    r"(?:修正|変更|調整)(?:が必要|点)",
)
_HOPE = _join_alternatives(
    r"(?:i )?hope (?:this|that|these|it|you)|j'espère que|ich hoffe|espero que|spero (?:che|ti|sia)|ik hoop dat",
    r"mam nadzieję|надеюсь|希望(?:这|這|对|以上|能)|(?:お役に立て|ご?参考になれ)",
)
OFFER, HOPE = regex.compile(_OFFER), regex.compile(_HOPE)
HOPE_OF_HELPING = _compile_alternatives(
    r"(?:helps?(?: you)?|helpful|useful|works(?: for you)?|(?:like|enjoy) (?:it|this|the)(?: \w+)?|your (?:needs|"
    r"requirements|expectations)|looking for|had in mind|what you need(?:ed)?)(?: ?[^\w\s]|$| with your)",
    r"\b(?:aide|aidera|convient|conviendra|utile|hilft|gefällt|ayude?a?|sirva|útil|guste|aiut[oi]"
    r"|piaccia|ajude|helpt)\b",
    r"pomoże|поможет|帮助|帮到|幫助|满意|幸いです",
)
ASKS_FOR_REQUESTS = _compile_alternatives(
    r"^(?:would you like|do you want) (?:an? |another )(?:\w+ ){0,2}version",
    r"let me know|\b(?:me to|i can|i help|to ask|to help)\b|n'hésite[sz]? pas à me|-moi|que je"
    r"|wissen|bescheid|dass ich",
    r"avísame|saber|dime|decírmelo|decirme|pedir|que l[oa] |sapere|avise|weten|znać|знать|告诉我"
    r"|告訴我|告知|お知らせ|お申し付け",
)
REQUEST_TOPIC = _compile_alternatives(
    r"\b(?:(?:any|some|other|further|more|additional|like|need|want) (?:\w+ )?(?:changes|edits"
    r"|options|details|help|version|language)|you(?:'d| would)? (?:need|like|want|prefer) (?:a|it|more)\b",
    r"questions?\b|(?:any|some)thing (?:else|more|changed|different)|assist|adjust|tweak|modif|revis|refine|expand",
    r"(?:to|can) (?:change|add|make|write|help)|(?:this|that) (?:works|helps)|alternative|variation|ajust|autre chose",
    r"changement|änderung|anpass|fragen|cambio|algo más|pregunta|altro|domande|alteraç|aanpass"
    r"|wijzig|zmian|измен|правк)",
    r"修改|调整|調整|其他|问题|修正|変更|質問|要望|不明",
)
INVITES_EDITING = regex.compile(
    r"to (?:adjust|modify|customi[sz]e|tweak|edit|adapt|personali[sz]e|change|tailor|replace"
    r"|fill in)(?: or \w+| and \w+)? "
    r"(?:(?:it|this|them|these)(?: further)?(?:[.!]| as | to (?:better )?(?:fit|suit|match))|as needed"
    r"|(?:\w+ ){1,3}(?:details|placeholders|wording|tone|draft|template|text|parts?|letter|email|message)\b)"
)
READER_CHANNEL = regex.compile(
    r"\b(?:comments?|contact|call(?! to action)|e-?mail me|dm|subscribe|visit|rsvp)\b|@|https?:|联系|聯繫"
)
TEXT_PROPERTY = _compile_alternatives(
    r"\b(?:(?:the|different|another|formal|casual|friendly) tone|wording|phrasing|more (?:formal|casual|concise)",
    r"(?:it|this|something|a) (?:shorter|longer)\b(?! (?:meeting|call|stay|time))|(?:shorter|longer"
    r"|another|(?:like|want) a) version",
    r"shorten (?:it|this)|rephras|reword|(?:this|the) translation|le ton\b|den ton\b|el tono|il tono|o tom\b)",
    r"语气|措辞|トーン|文体",
)

# Notes on the model's own work.
_NOTE_LABEL = (
    _join_alternatives(
        r"(?:please |a quick |translator's |editor's )?notes?|n\.?b\.?|caveat|disclaimer"
        r"|explanation|revision|remarks?|comment|remarque|hinweis|anmerkung",
        r"nota|observação|opmerking|uwaga|примечание|注意?|备注|说明|補足|注記",
    )
    + r" ?[:：—–-] ?|(?:please )?note that |※ ?"
)
_I_HAVE = r"i(?:'ve| have| had to)?(?: also| only| deliberately| intentionally)? "
_OMITTED = _join_alternatives(
    r"le(?:ft|ave) (?:[^.]{1,40} )?out|omit|avoided|excluded|shortened|trimmed|rephrased|reworded|rewrote|assumed",
    r"(?:did not|didn't|could not|couldn't|not|was unable to|wasn't able to) (?:include|mention|use"
    r"|verify|confirm|fit)",
)
_EDITED = _join_alternatives(
    r"kept|used|added|changed|replaced|removed|made|revised|rewritten|updated|corrected|fixed|adjusted|included|cut",
    r"translated|reduced|condensed|tightened|simplified|improved|clarified|ensured|focused|dropped|shortened|trimmed",
)
NOTE_LABEL = regex.compile(_NOTE_LABEL)
OMISSION = _compile_alternatives(
    _I_HAVE + _OMITTED,
    r"j'ai (?:omis|évité|raccourci|reformulé)|je n'ai pas (?:inclus|mentionné)|(?:he omitido|omití|no he incluido)",
    r"ich habe .{0,80}(?:weggelassen|ausgelassen|gekürzt|umformuliert)|ho (?:omesso|tralasciato)|(?:eu )?omiti\b",
    r"ik heb .{0,80}weggelaten|pominąłem|я (?:опустил|не включил)|我.{0,30}(?:省略|删除|删去|没有提|未包含)",
    r".{0,60}(?:省略|割愛|省き)(?:いた)?し?ました",
    r"""(?:the (?:phrase|word|term|claim) )?["“][^"”]+["”] (?:was|has been) """
    r"(?:left out|omitted|removed|avoided|not included)",
)
_SELF_REPORT = _join_alternatives(
    _I_HAVE + _join_alternatives(_OMITTED, _EDITED),
    r"(?:this|the above|the) (?:(?:revised|rewritten|updated|new) )?"
    r"(?:version|draft|revision|rewrite|translation|text|response|description|summary|change)\b",
)
SELF_REPORT = regex.compile(_SELF_REPORT)
_EDITED_TEXT = rf"{_I_HAVE}{_EDITED} (?:the|a|any|all) (?:\w+ )?"
EDITED_TEXT = regex.compile(rf"{_EDITED_TEXT}(?:claim|mention|reference|sentence|paragraph|phrase|word|jargon)s?\b")
WRITING_CONSTRAINT = _compile_alternatives(
    rf"^{_EDITED_TEXT}(?:word|phrase|term)s? [\"“]",
    r"^this (?:revision|rewrite|version) .*\b(?:wording|jargon|tone)\b",
    r"\bas (?:you )?(?:requested|instructed|asked)|\b(?:word|character) (?:count|limit)"
    r"|\b\d+[ -](?:words?|characters)\b",
    r"\byour (?:instructions|feedback|brief|constraints)|\bthe (?:original (?:meaning|text)"
    r"|forbidden|required (?:key)?word|previous draft|given constraints|original requirements)",
    r"^this (?:revised|rewritten) (?:version|draft)|^i(?:'ve| have) \w+ (?:the|your) (?:draft|text"
    r"|tone|wording|description|translation)\b",
)
WORD_COUNT = _compile_alternatives(
    r"(?:total )?(?:(?:word|character) count|nombre de mots|wortanzahl|(?:número|recuento) de palabras|字数|文字数)"
    r" ?[:：] ?(?:~|约|約|approx\w*\.? |about |exactly )?\d[\d,]* ?\w{0,10}",
    r"(?:total: |~|约|約|共|approx\w*\.? |about |exactly )?\d[\d,]* ?"
    r"(?:words|characters|mots|wörter|palabras|parole|palavras|woorden|słów|слова?|文?字)(?: total)?",
)
LENGTH_LABEL = _compile_alternatives(WORD_COUNT.pattern, r"\d+[ -]word (?:[\w-]+ ){0,3}\w+:")
OWN_CHANGES_HEADING = _compile_alternatives(
    r"(?:here(?:'s| is) )?what i(?:'ve| have)? (?:improved|changed|fixed|revised|edited|did|adjusted)(?: and why)?",
    r"(?:changes|improvements|edits) i(?:'ve)? made|i(?:'ve| have)? made the following (?:changes|improvements|edits)",
    r"ce que j'ai (?:amélioré|modifié|changé)|was ich (?:geändert|verbessert) habe|lo que (?:mejoré|cambié|he \w+ado)",
    r"cosa ho (?:migliorato|cambiato)|o que (?:eu )?(?:melhorei|mudei)|修改说明",
)
CHANGES_HEADING = _compile_alternatives(
    r"(?:(?:summary|explanation|list) of (?:the )?)?(?:key |main )?(?:changes|improvements|edits|revisions|corrections)"
    r"(?: made)?|what (?:was )?changed|why this works|revision notes",
    r"(?:modifications|améliorations)(?: apportées)?|(?:vorgenommene )?änderungen|verbesserungen"
    r"|modifiche(?: apportate)?",
    r"(?:cambios|mejoras)(?: realizad[oa]s)?|alterações(?: feitas)?|wijzigingen|изменения|主要修改"
    r"|改进之处|[変修改][更正善]点",
)
EDIT_DESCRIPTION = _compile_alternatives(rf"(?m)^\W*(?:\d\W+)?(?:i )?{_EDITED}\b")
TEXT_TOPIC = _compile_alternatives(
    r"\b(?:tone?|wording|sentences?|paragraphs?|grammar|typos?|intro(?:duction)?|opening|jargon"
    r"|clarity|clearer|concise|readability|words?)\b",
    r"\b(?:phrases?|satz|sätze|tono|frases?)\b|语气|句子|措辞|表現|文章",
)

# Refusals.
_APOLOGY = _join_alternatives(
    r"(?:i'm |i am )?(?:(?:so|really|very|truly) )?sorry|i apologi[sz]e|(?:my )?apologies|unfortunately|i'm afraid",
    r"as an ai(?: [a-z]+){0,2}|(?:je suis )?désolée?|(?:es )?tut mir leid|entschuldigung|lo siento|mi (?:di)?spiace",
    r"desculpe|sinto muito|het spijt me|przepraszam|извините|к сожалению|(?:很|非常)?抱歉|对不起"
    r"|申し訳(?:ありません|ございません)が?",
)
_CANNOT = _join_alternatives(
    r"i (?:can't|cannot|can not|won't|will not)(?: be able to)?|(?:i'm|i am) (?:(?:unable|not able"
    r"|not going) to|not comfortable)",
    r"i (?:must|have to)(?= decline)|je ne (?:peux|suis) pas|(?:ich kann|dabei kann ich|kann ich)"
    r"|no puedo|n[oã][no] posso",
    r"(?:ik kan|daar kan ik)|nie mogę|я не могу|我(?:无法|不能|無法)|(?:その|この"
    r"|それ)[^。]{0,20}(?:できません|かねます)",
)
_APOLOGIES = rf"(?:{_APOLOGY}[\s,.!，。、]*(?:(?:but|mais|aber|pero|ma|mas|maar|ale|но) |但是?)?)"
APOLOGY_ONLY = regex.compile(rf"{_APOLOGIES}+")
REFUSAL_START = regex.compile(rf"{_APOLOGIES}*{_CANNOT} ?")
REFUSED_REQUEST = _compile_alternatives(
    r"(?:help|assist|comply|continue|proceed|do|decline|fulfill?|complete|provide"
    r"|answer)(?: you)?(?: assistance| help)?"
    r"(?: with)?(?: (?:that|this|it|(?:that|this|your|the) (?:\w+ )?(?:request|task|content"
    r"|one)))? ?(?:[.!,]|$| as | because )",
    r"(?:vous |t')(?:aider)|(?:répondre à|satisfaire) cette demande|.{0,40}nicht (?:weiter"
    r"|bei .{0,20})?(?:helfen|erfüllen)",
    r"ayudar|cumplir con|aiutar|ajudar|.{0,30}niet .{0,12}helpen|.{0,12}(?:pomóc|помочь)"
    r"|.{0,6}(?:帮|协助|協助|满足|提供)|[。.]|$",
)
REFUSED_ACTION = regex.compile(
    r"(?:(?:help|assist)(?: you)? (?:with|in|write|create)|writ(?:e|ing)|create|generate|produce"
    r"|provide|translate|fulfill?)\b"
)
REFUSAL_FOLLOW_UP = _compile_alternatives(
    r"(?:however, |but |instead, )?(?:i(?:'m| am|'d| would| can| cannot| can't| don't| do not| recommend| suggest)\b",
    r"if you|please|let me know|is there|would you|could you|can i|how (?:else )?can|feel free|(?:it|this|that)\b.*"
    r"\b(?:polic|guidelines|harm|illegal|ethical|appropriate|violat|against|copyright))",
    r".*\b(?:harm(?:ful)?|unsafe|illegal|unethical|inappropriate|my guidelines)\b",
    _OFFER,
)

LEADING_MARKER = _compile_alternatives(
    rf"¡?{_ACKNOWLEDGEMENT}",
    _PRESENTATION,
    _CJK_PRESENTATION,
    REVISION_LABEL.pattern,
    TRANSLATION_LABEL.pattern,
    _NOTE_LABEL,
    _SELF_REPORT,
    LENGTH_LABEL.pattern,
)
REFUSAL_MARKER = _compile_alternatives(_APOLOGY, _CANNOT)
HEADING_MARKER = _compile_alternatives(OWN_CHANGES_HEADING.pattern, CHANGES_HEADING.pattern, "notes")
TRAILING_MARKER = _compile_alternatives(
    _OFFER, _HOPE, _NOTE_LABEL, _SELF_REPORT, WORD_COUNT.pattern, HEADING_MARKER.pattern
)

# The deliverable's genre, from the task or from the text.
SALUTATION = _compile_alternatives(
    r"(?m)^\W*(?:subject:|objet ?:|betreff:|asunto:|(?:dear|hi|hello|hey|good (?:morning|afternoon)"
    r"|bonjour|ch[eè]re?|salut",
    r"hallo|liebe[rs]?|sehr geehrte|hola|estimad[oa]|querid[oa]|ciao|gentile|olá|prezad[oa]|beste|здравствуйте)\b)",
    r"^(?:尊敬的|亲爱的|.{0,12}(?:[您你]好|様|さん[、へ]))|^\w+(?: \w+)?,$",
)
SIGN_OFF = _compile_alternatives(
    r"(?m)^\W*(?:(?:best|kind|warm|warmest) (?:regards|wishes)|best|regards|sincerely|yours \w+"
    r"|(?:many )?thanks|thank you",
    r"cheers|warmly|love|(?:bien )?cordialement|(?:mit )?\w+ grü(?:ß|ss)en?|saludos(?: cordiales)?"
    r"|un saludo|atentamente",
    r"cordiali saluti|atenciosamente|met vriendelijke groet|с уважением|此致|敬具)(?:[,!]? *\n+|, )\W*\w[^\n]{0,40}$",
)
MESSAGE_TASK = _compile_alternatives(
    rf"\b(?:write|draft|compose|send|rewrite|revise|translate|edit|improve|écri\w+|rédige\w*"
    rf"|schreib\w*|escrib\w+|scrivi)"
    rf"{_MODIFIERS}(?:{_MESSAGE_NOUNS}|dialogue|conversation|transcript)s?\b(?! (?:campaign|subject))",
    r"\b(?:reply|respond|write) (?:back )?to\b|\b(?:answer|tell|e-?mail|text|message) (?:the|this|a|my|our) "
    r"(?:customer|client|colleague|team|ticket)|\bslack\b|\bsupport agent|邮件|回复|メール|返信|手紙",
)
CHANGES_TASK = _compile_alternatives(
    r"\b(?:change ?log|release notes?|pull request|pr description|commit message|retrospective"
    r"|self-\w+|status (?:update|report)",
    r"(?:list|explain|describe|summari[sz]e|note|say|tell me)\b.{0,30}\b(?:change[sd]|edits|improve(?:d|ments)))\b",
)
MARKUP_TASK = regex.compile(r"[<>]|html|xml|ssml|svg|jsx|\b(?:tags?|markup|elements?|placeholders?|templates?)\b")
DELIVERABLE = regex.compile(
    rf"\b(?:write|create|generate|draft|compose){_MODIFIERS}([\w-]+)"
    r"(?= (?:for|about|on|of|that|to|in|with)\b|[.,:\n]|$)"
)
COUNT_TASK = regex.compile(
    r"\b(?:include|state|give|add|report|show|end with|append)\b.{0,30}\b(?:word|character) count|\bhow many\b"
)
REFUSAL_TASK = regex.compile(
    r"\b(?:declin|refus|reject|turn(?:s|ing)? down|say(?:s|ing)? no\b|ablehn|absage|rechaz)|拒绝|断り"
)
APOLOGY_TASK = regex.compile(
    r"\b(?:apolog|sorry|excuse|entschuldig|disculpa|scus[ae]|desculpa|poem|lyric|story)|道歉|謝罪|お詫び"
)
TRANSLATION_TASK = regex.compile(r"\b(?:translat|tradu[iczr]|übersetz|vertaal|перев[ео]д)|翻译|翻訳")
