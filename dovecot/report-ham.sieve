# Runs when a user takes a message out of Junk. Deleting junk does not make it good.
require ["vnd.dovecot.pipe", "copy", "environment", "imapsieve"];

if environment :matches "imap.mailbox" ["Trash", "*.Trash", "*/Trash", "*Deleted *", "*Junk", "*Spam"] {
  stop;
}
pipe :copy "milterguard-learn" ["ham"];
