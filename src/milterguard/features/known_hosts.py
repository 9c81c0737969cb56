"""Kinds of host that mean the same at every site. A host matches with all its subdomains."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Matched by the label alone, since most have a domain in every country.
FREE_MAIL_LABELS = _words("""
    gmail googlemail yahoo ymail rocketmail hotmail outlook live msn aol icloud gmx protonmail
    proton tutanota tuta yandex zoho zohomail qq foxmail 163 126 139 sina sohu yeah aliyun naver
    daum hanmail rediffmail libero virgilio laposte wanadoo seznam rambler fastmail comcast
    sbcglobal btinternet t-online freenet
""")
FREE_MAIL = _words("""
    mail.com email.com me.com mac.com web.de mail.ru bk.ru list.ru inbox.ru free.fr wp.pl o2.pl
    bol.com.br uol.com.br terra.com.br ig.com.br usa.com post.com consultant.com ukr.net
""")

# Anyone can publish a page on these within a minute, under the provider's good name.
FREE_HOSTING = _words("""
    storage.googleapis.com firebasestorage.googleapis.com storage.cloud.google.com web.app
    firebaseapp.com appspot.com run.app cloudfunctions.net page.link sites.google.com
    script.google.com blogspot.com amazonaws.com amplifyapp.com on.aws core.windows.net
    azurewebsites.net azurestaticapps.net cloudapp.azure.com azurefd.net azurecontainerapps.io
    onmicrosoft.com pages.dev workers.dev r2.dev trycloudflare.com netlify.app vercel.app
    herokuapp.com onrender.com fly.dev railway.app glitch.me repl.co replit.app replit.dev surge.sh
    digitaloceanspaces.com ondigitalocean.app linodeobjects.com backblazeb2.com wasabisys.com
    appdomain.cloud aliyuncs.com myqcloud.com contabostorage.com yandexcloud.net weebly.com
    weeblysite.com wixsite.com webflow.io square.site godaddysites.com mystrikingly.com
    000webhostapp.com jimdosite.com yolasite.com framer.app ipfs.io dweb.link w3s.link
    nftstorage.link cloudflare-ipfs.com fleek.co fleek.cool mypinata.cloud telegra.ph ngrok.io
    ngrok-free.app duckdns.org ddns.net no-ip.org hopto.org zapto.org dynv6.net mooo.com
    dyndns.org translate.goog secureserver.net mybluehost.me plesk.page cprapid.com sa.com za.com
    ru.com us.com uk.com eu.com de.com in.net biz.id my.id web.id eu.org
""")

SHORTENERS = _words("""
    bit.ly tinyurl.com t.co goo.gl ow.ly is.gd v.gd cutt.ly cutt.us rb.gy rebrand.ly shorturl.at
    t.ly tiny.cc s.id clck.ru u.to x.co bit.do adf.ly shorte.st qrco.de qr.codes me-qr.com
    lnkd.in snip.ly short.gy shrtco.de urlz.fr t2m.io tny.im encurtador.com.br abre.ai linktr.ee
""")

# Bulk senders' click counters. A link through one says nothing of where it ends.
CLICK_TRACKERS = _words("""
    list-manage.com mailchi.mp mandrillapp.com campaign-archive.com sendgrid.net mailgun.org
    mailgun.net awstrack.me sparkpostmail.com spgo.io pstmrk.it mjt.lu rs6.net ccsend.com
    constantcontact.com createsend.com createsend1.com cmail19.com cmail20.com exacttarget.com
    exct.net pardot.com hubspotlinks.com hubspotemail.net hs-sites.com klclick.com klclick1.com
    klclick2.com klclick3.com kmail-lists.com klaviyo.com sendibt2.com sendibt3.com sendibm1.com
    sendibm3.com brevo.com sendinblue.com mlsend.com mailerlite.com convertkit-mail.com
    convertkit-mail2.com kit-mail3.com beehiiv.com substack.com tinyletter.com buttondown.email
    aweber.com getresponse.com acemlna.com acemlnb.com acemlnc.com activehosted.com emltrk.com
    customeriomail.com intercom-mail.com iterable.com braze.com emarsys.net responsys.net
    eloqua.com en25.com mktoweb.com dotdigital-email.com cleverreach.com crsend.com inxmail.com
    newsletter2go.com rapidmail.de e2ma.net icptrack.com govdelivery.com actionnetwork.org
    ngpvan.com everyaction.com nationbuilder.com rdstation.com.br shopify.com narvar.com
    safelinks.protection.outlook.com urldefense.com urldefense.proofpoint.com mimecast.com
""")

SOCIAL_SITES = _words("""
    facebook.com instagram.com twitter.com x.com linkedin.com youtube.com youtu.be pinterest.com
    tiktok.com apps.apple.com itunes.apple.com play.google.com threads.net bsky.app
""")

# Endings that are free or nearly so for the first year, and so are bought to be thrown away.
THROWAWAY_ENDINGS = _words("""
    xyz top click link shop store site online live life club icu buzz cyou sbs cfd bond rest quest
    monster beauty hair skin makeup autos boats homes motorcycles yachts lat lol mom pics fun space
    website work win bid loan date download stream racing review trade party science men gdn cam
    uno best today world digital pw tk ml ga cf gq su vip ink wang ren fit surf bar guru ltd
""")
