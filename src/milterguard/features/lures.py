"""The stock pitches of junk, in English, German, French, Portuguese, Dutch and Spanish.

Honest senders use many of the same words, so a pitch counts only from a sender that nothing in
the message vouches for. Each pattern needs a subject and a predicate close together.
"""

import re

from milterguard.features.folding import plain_letters

_NEAR_CHARS = 70

# name: (what it is about, what is said of it), as beginnings of words without accents
_PITCHES = {
    "account": (
        "account|password|mailbox|e-?mail|wallet|access|storage|cloud|subscription|membership|card"
        "|payment|protection|licen[sc]e|photos|mfa|2fa|authenticat|konto|passwort|postfach|zugang|abo|"
        "speicher|karte|zahlung|compte|mot de passe|boite|carte|paiement|stockage|conta\\b|senha"
        "|cartao|cpf|cnh|pontos|assinatura|wachtwoord|rekening|betaalpas|opslag|cuenta|contrasena",
        "suspend|expir|blocked|locked|disabled|deactivat|terminat|delet|restrict|on hold|is full"
        "|declined|failed|at risk|compromised|re-?validat|re-?activat|re-?enrol|lose |gesperrt"
        "|abgelaufen|lauft ab|deaktiviert|eingeschrankt|geloscht|ist voll|bloque|suspens|desactiv"
        "|supprim|cancelad|irregular|vence|geblokkeerd|verlopen|verloopt|opgeschort|caduc",
    ),
    "parcel": (
        "package|parcel|shipment|delivery|paket|sendung|colis|livraison|encomenda|pacote|pakket"
        "|paquete",
        "on hold|pending|suspended|unpaid|customs|could not|unable|incomplete|confirm your|fee\\b"
        "|zoll|gebuhr|nicht zugestellt|ausstehend|en attente|frais de|douane|retid|taxa|alfandega"
        "|invoerrecht|niet bezorgd|retenido|aduana",
    ),
    "prize": (
        "congrat|you.{0,9}(?:won|selected|chosen)|winner|claim|survey|gluckwunsch|gewonnen"
        "|ausgewahlt|umfrage|felicitation|gagn|sondage|parabens|ganh|resgat|gefeliciteerd"
        "|geselecteerd|felicidades",
        "prize|reward|gift|free|bonus|voucher|jackpot|spins|preis|gewinn|geschenk|gutschein|gratis"
        "|belohnung|cadeau|recompense|gratuit|premio|brinde|prijs|beloning|regalo",
    ),
    "money": (
        "beneficiar|inherit|next of kin|lottery|compensation|donat|unclaimed|loan|casino|bitcoin"
        "|airdrop|erbschaft|spende|darlehen|heritage|heranca|emprestimo|erfenis|herencia",
        "million|milhoes|miljoen|usd|your funds?|sum of|payout|approved|no deposit|transfer",
    ),
    "cure": (
        "trick|secret|ritual|miracle|breakthrough|doctors|gummies|pills?\\b|reverse|melt|cure"
        "|wunder|astuce|truque|segredo",
        "weight|belly|fat\\b|diabet|blood sugar|erecti|prostate|tinnitus|neuropath|nerve|memory"
        "|joint|fungus|vision|abnehm|potenz|minceur|emagre|afvallen",
    ),
    "dating": (
        "sexy|horny|naughty|lonely|singles|hot (?:girl|wom|lad)|nude|milf|geile|coquine",
        "meet|chat|date|near you|waiting|profile|photos|pics|tonight|treffen|rencontr|ontmoet",
    ),
}
_PATTERNS = {
    name: (re.compile(rf"\b(?:{subject})"), re.compile(rf"\b(?:{predicate})"))
    for name, (subject, predicate) in _PITCHES.items()
}
_WORDS_ALONE = bytes(code if chr(code).isalnum() else ord(" ") for code in range(256))


def _predicate_start() -> re.Pattern[bytes]:
    """Finds the space before any predicate, in one pass that tries only a word's own letter."""
    endings: dict[str, list[str]] = {}
    for _, predicate in _PITCHES.values():
        for phrase in predicate.replace("-", " ").split("|"):
            endings.setdefault(phrase[0], []).append(phrase[1:])
    branches = (f"{letter}(?:{'|'.join(rests)})" for letter, rests in endings.items())
    return re.compile(f" (?={'|'.join(branches)})".encode())


_PREDICATE_START = _predicate_start()
_CALL_TO_OPEN = re.compile(
    r"\b(?:click|tap|sign in|log ?in|scan|verify|view (?:the |your )?(?:document|file|message)"
    r"|open (?:the |your )?(?:document|file)|review (?:the |your )?document|klick|anmelden|cliquez"
    r"|connectez|clique|acesse|escane|klik|inloggen|haga clic)"
)
_CREDENTIALS = re.compile(
    r"\b(?:password|passwort|wachtwoord|mot de passe|senha|contrasena|mailbox|credentials|mfa|2fa"
    r"|authenticat|(?:two|multi|2).?factor|verif|secure (?:document|message)"
    r"|shared? .{0,20}document|payroll|voicemail"
    r"|(?:confirm|update) your (?:account|identity|payment|bank|billing))"
)


def pitches_in(text: str) -> list[str]:
    plain = plain_letters(text)
    found = set()
    for candidate in _PREDICATE_START.finditer(f" {plain}".encode().translate(_WORDS_ALONE)):
        start = candidate.start()
        for name, (subject, predicate) in _PATTERNS.items():
            if (
                name not in found
                and (said := predicate.match(plain, start))
                and subject.search(plain, max(0, start - _NEAR_CHARS), said.end() + _NEAR_CHARS)
            ):
                found.add(name)
    return [name for name in _PATTERNS if name in found]


def urges_a_click(text: str) -> bool:
    return bool(_CALL_TO_OPEN.search(plain_letters(text)))


def is_lure(text: str) -> bool:
    """Whether the text works up to asking for a login or a payment."""
    return bool(pitches_in(text) or _CREDENTIALS.search(plain_letters(text)))
