package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/amqd/amqd/internal/compat"
)

func TestSurfaceOfCommands(t *testing.T) {
	lines := describeCommand("amqd", kong.Must(new(commands), kong.Vars{"version": ""}).Model.Node)

	// Not every variable belongs to a flag.
	files, _ := filepath.Glob("*.go")
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile(`(?:Getenv|LookupEnv)\("(AMQD_\w+)"\)`).FindAllSubmatch(source, -1) {
			if !strings.HasSuffix(file, "_test.go") {
				lines = append(lines, "amqd reads "+string(match[1]))
			}
		}
	}
	lines = append(lines, fmt.Sprintf("amqd exits with %d, on a failure with %d, and on bad usage with %d", exitOK, exitFailed, exitUsage))
	compat.Keep(t, "../compat/testdata/surface/commands.txt", lines)
}

// describeCommand puts all that a command requires on one line, since to require more is to break it.
func describeCommand(name string, command *kong.Node) (lines []string) {
	usage := name
	for i, arg := range command.Positional {
		if lines = append(lines, describeValue(fmt.Sprintf("%s argument %d", name, i+1), arg)...); arg.Required {
			usage += " ARGUMENT"
		}
	}
	for _, flag := range command.Flags {
		long := name + " --" + flag.Name
		if lines = append(lines, describeValue(long, flag.Value)...); flag.Required {
			usage += " --" + flag.Name
		}
		if flag.Short != 0 {
			lines = append(lines, fmt.Sprintf("%s is also -%c", long, flag.Short))
		}
		for _, variable := range flag.Envs {
			lines = append(lines, long+" is also "+variable)
		}
	}
	if command.DefaultCmd != nil {
		lines = append(lines, name+" alone means "+command.DefaultCmd.Name)
	}
	for _, child := range command.Children {
		lines = append(lines, describeCommand(name+" "+child.Name, child)...)
	}
	return append(lines, usage)
}

func describeValue(name string, v *kong.Value) []string {
	line := name + ": " + strings.TrimPrefix(v.Target.Type().String(), "*")
	if v.HasDefault {
		line += ", by default " + v.Default
	}
	lines := []string{line}
	if v.Enum != "" {
		for _, word := range v.EnumSlice() {
			lines = append(lines, name+" may be "+word)
		}
	}
	return lines
}
