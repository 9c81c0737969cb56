# Runs when a user puts a message into Junk.
require ["vnd.dovecot.pipe", "copy"];

pipe :copy "milterguard-learn" ["spam"];
