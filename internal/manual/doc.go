// Package manual holds the tests of the README and the manual: their commands run, their Go compiles, and their links lead somewhere.
//
// A block fenced as sh is for a reader to paste, so it is run. One fenced as bash needs
// something that a test does not have, so only its amqd commands and flags are checked.
// The words of a text block that follows an sh block must be in the output, and after
// "prints exactly this:" so must its whole lines.
package manual
