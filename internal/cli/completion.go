package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/amqd/amqd/internal/admin/service"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

// Each script hands the words so far to "amqd complete", and falls back on file names.
var completionScripts = map[string]string{
	"bash": `_amqd() {
	local words
	read -ra words <<<"${COMP_LINE:0:COMP_POINT}" # COMP_WORDS would split HOST:PORT
	[[ ${COMP_LINE:COMP_POINT-1:1} == ' ' ]] && words+=('')
	mapfile -t COMPREPLY < <(amqd complete -- "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _amqd amqd
`,
	"zsh": `#compdef amqd
_amqd() {
	local -a found=(${(f)"$(amqd complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	if (( $#found )); then compadd -a found; else _files; fi
}
compdef _amqd amqd
`,
	"fish": `function __amqd_complete
	set -l current (commandline -ct)
	amqd complete -- (commandline -opc)[2..] "$current" 2>/dev/null
end
complete -c amqd -a '(__amqd_complete)'
`,
}

func (c *completionCommand) Run(term *terminal) error {
	_, err := fmt.Fprint(term.out, completionScripts[c.Shell])
	return err
}

// completeCommand prints what its last word could become.
type completeCommand struct {
	Words []string `arg:"" optional:""`
}

// completable keeps out of the command line the names that a shell would act on.
var completable = regexp.MustCompile(`^[\pL\pN_./@+-]+$`)

func (c *completeCommand) Run(ctx context.Context, term *terminal, parsed *kong.Context) error {
	words := c.Words
	if len(words) > 0 && words[0] == "--" {
		words = words[1:]
	}
	if len(words) == 0 {
		words = []string{""}
	}
	begun := words[len(words)-1]
	for _, word := range candidates(ctx, parsed.Model.Node, words[:len(words)-1], begun) {
		if strings.HasPrefix(word, begun) && completable.MatchString(word) {
			fmt.Fprintln(term.out, word)
		}
	}
	return nil
}

func candidates(ctx context.Context, node *kong.Node, words []string, begun string) (found []string) {
	given, arguments := map[string]string{}, 0
	for i := 0; i < len(words); i++ {
		name, value, joined := strings.Cut(words[i], "=")
		child := slices.IndexFunc(node.Children, func(n *kong.Node) bool { return n.Name == name })
		flag := slices.IndexFunc(node.Flags, func(f *kong.Flag) bool { return name == "--"+f.Name || name == "-"+string(f.Short) })
		switch {
		case child >= 0:
			node = node.Children[child]
		case flag < 0:
			arguments++
		case joined || node.Flags[flag].IsBool():
			given[node.Flags[flag].Name] = value
		case i == len(words)-1:
			return nil // a flag's value
		default:
			i++
			given[node.Flags[flag].Name] = words[i]
		}
	}
	switch {
	case strings.HasPrefix(begun, "-"):
		for _, flags := range node.AllFlags(true) {
			for _, f := range flags {
				found = append(found, "--"+f.Name)
			}
		}
	case len(node.Children) > 0:
		for _, child := range node.Children {
			if !child.Hidden {
				found = append(found, child.Name)
			}
		}
	case arguments >= len(node.Positional):
	case node.Positional[arguments].Name == "queue", node.Positional[arguments].Name == "to":
		return queueNames(ctx, given, begun)
	default:
		return node.Positional[arguments].EnumSlice()
	}
	return found
}

// queueNames asks the broker, briefly: somebody waits at a prompt.
func queueNames(ctx context.Context, given map[string]string, begun string) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	setting := func(name string) string { return cmp.Or(given[name], os.Getenv("AMQD_"+strings.ToUpper(name))) }
	f := httpFlags{HTTP: cmp.Or(setting("http"), "127.0.0.1:8161"), loginFlags: loginFlags{setting("user"), setting("password"), setting("ca")}}
	queues, _ := fetchAll[service.Destination](ctx, &f, "/queues", url.Values{"search": {begun}}) // no broker, no names
	for _, q := range queues {
		names = append(names, q.Name)
	}
	return names
}
