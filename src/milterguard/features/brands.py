"""Names that are often impersonated, with the domain labels that their owners mail from.

A brand's own name, without spaces, is always one of its labels. Names that are also common words
or surnames appear only with a word that settles it.
"""

import re
from functools import lru_cache

from milterguard.features.domains import Host
from milterguard.features.folding import plain_letters, to_latin

_TABLE = """
paypal; amazon: amazonaws amazonses primevideo audible aws; prime video: amazon; ebay; netflix
apple: icloud itunes; icloud: apple; itunes: apple; spotify; disney: disneyplus; hulu; paramount
microsoft: office office365 microsoftonline azure windows xbox skype sharepointonline onedrive
office 365: microsoft office; onedrive: microsoft; sharepoint: microsoft sharepointonline
outlook: microsoft; google: youtube googlegroups; gmail: google; yahoo; facebook: facebookmail meta
instagram: facebookmail; whatsapp; linkedin; tiktok; docusign; dropbox: dropboxmail; wetransfer
adobe: adobesign; norton: nortonlifelock gen; mcafee; avast; geek squad: bestbuy; best buy
walmart; costco; lowe's: lowes; lowes; home depot; kohl's: kohls; kohls; cvs; walgreens; sam's club
ace hardware; harbor freight; tractor supply; marriott; hilton; starbucks; omaha steaks; temu; shein
aliexpress; alibaba; ikea; lidl; aldi; edeka; rewe; kaufland; mediamarkt; rossmann; decathlon
carrefour; auchan; leclerc; leroy merlin; fnac; cdiscount; sephora; tesco; albert heijn: ah
bol.com: bol; coolblue; mercado livre: mercadolibre; mercado pago: mercadolivre; magalu; rakuten
dhl: deutschepost; fedex; ups; usps; dpd; gls; evri; royal mail; postnl; bpost; deutsche post: dhl
la poste: colissimo; colissimo: laposte; chronopost; mondial relay; correios; correos; ctt; maersk
canada post; australia post: auspost; sf express; poste italiane: poste; american express: aexp amex
wells fargo; chase bank: chase jpmorgan; bank of america: bofa; citibank: citi; capital one; usaa
navy federal; mastercard; venmo; cash app: cash square; western union; moneygram; intuit; state farm
quickbooks: intuit; hsbc; barclays; natwest; lloyds: lloydsbank; santander; revolut; bbva; caixabank
sparkasse; volksbank: vr; postbank; commerzbank; deutsche bank: db; dkb; comdirect; targobank; n26
raiffeisen; klarna; ing; rabobank; abn amro; bunq; belfius; argenta; credit agricole: ca; lcl
bnp paribas; societe generale: socgen sg; banque postale: labanquepostale; credit mutuel; boursorama
caisse d'epargne: caisse-epargne; bradesco; itau; banco do brasil: bb; nubank; livelo; serasa
sicoob; sicredi; coinbase; binance; metamask; trust wallet; trezor; ledger live: ledger; opensea
irs; hmrc; dvla; ameli: assurance-maladie; assurance maladie: ameli; antai; elster; digid; kvk
belastingdienst; mijnoverheid: overheid; receita federal; detran; adac; aok; aarp; telekom; vodafone
t-mobile; verizon; xfinity: comcast; at&t: att; sfr; kpn; ziggo; swisscom; ionos; strato; godaddy
ovh: ovhcloud; cpanel; booking.com: booking; airbnb; siriusxm
blue cross: bcbs; unitedhealthcare: uhc
"""
_ENTRIES = [entry.strip().partition(":") for entry in re.split(r"[;\n]", _TABLE) if entry.strip()]
_LABELS = {
    name: frozenset({re.sub(r"\W", "", name), *others.replace("-", "").split()})
    for name, _, others in _ENTRIES
}
_WORD = re.compile(r"[a-z0-9]+")
_BY_WORDS = {" ".join(_WORD.findall(name)): name for name in _LABELS} | {
    "".join(_WORD.findall(name)): name for name in _LABELS
}
_FIRST_WORDS = frozenset(key.partition(" ")[0] for key in _BY_WORDS)
_MIN_SHAPE = 6
_LOOK_ALIKES = str.maketrans("0135i", "olesl")
_BY_SHAPE = {
    key.translate(_LOOK_ALIKES): name
    for key, name in _BY_WORDS.items()
    if len(key) >= _MIN_SHAPE and " " not in key
}
_OFFICIAL_DOMAIN = re.compile(r"(^|\.)(gov|gouv|mil)(\.[a-z]{2})?$")


def brand_named(text: str) -> str | None:
    words = _WORD.findall(plain_letters(text))
    for index, word in enumerate(words):
        for length in (3, 2, 1) if word in _FIRST_WORDS else ():
            if brand := _BY_WORDS.get(" ".join(words[index : index + length])):
                return brand
        if len(word) >= _MIN_SHAPE and (brand := _BY_SHAPE.get(word.translate(_LOOK_ALIKES))):
            return brand
    return None


def owns(brand: str, host: Host) -> bool:
    if host.free_hosting or host.free_mail or host.throwaway:
        return False
    labels = _LABELS[brand]
    return host.label.replace("-", "") in labels or bool(_OFFICIAL_DOMAIN.search(host.name))


def resembles(brand: str, host: Host) -> bool:
    """The brand is in the registered name, as in a regional bank's. That proves nothing."""
    if host.free_hosting or host.free_mail or host.throwaway:
        return False
    joined, words = host.label.replace("-", ""), host.label.split("-")
    return any(label in words or (len(label) > 3 and label in joined) for label in _LABELS[brand])


@lru_cache(maxsize=4_096)
def imitates(host: Host) -> bool:
    """Whether the host's name is a misspelt brand, or wears one over somebody else's domain."""
    written = host.label.replace("-", "")
    shape = plain_letters(to_latin(written)).replace("rn", "m").translate(_LOOK_ALIKES)
    brand = _BY_SHAPE.get(shape)
    if brand:
        return written not in _LABELS[brand]
    worn = host.name.removesuffix(host.domain)
    if host.throwaway or (host.free_hosting and host.label != "amazonaws"):
        worn += host.label
    brand = brand_named(worn) if worn and not host.tracker else None
    return (
        brand is not None and len(brand) > 4 and not (owns(brand, host) or resembles(brand, host))
    )
