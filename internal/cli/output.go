package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"
)

// isControl reports whether a terminal would act on r, or reorder text for it, rather than show it.
func isControl(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029'
}

// printable returns a client's text as one line that cannot command a terminal.
func printable(text string) string { return escapeControls(text, "") }

// escapeControls escapes all control characters but those to keep.
func escapeControls(text, keep string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if isControl(r) && !strings.ContainsRune(keep, r) || r == utf8.RuneError && size == 1 {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// printJSON prints v indented.
func printJSON(w io.Writer, v any) error { return encodeJSON(w, v, "  ") }

// printJSONLine prints one of a stream of values.
func printJSONLine(w io.Writer, v any) error { return encodeJSON(w, v, "") }

func encodeJSON(w io.Writer, v any, indent string) error {
	var encoded, out bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r > ' ' && isControl(r) { // JSON allows these as they are
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	_, err := out.WriteTo(w)
	return err
}

// printTable prints a row for each item, under headings that are divided by commas.
func printTable[T any](w io.Writer, headings string, items []T, row func(T) []any) error {
	var aligned bytes.Buffer
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.ReplaceAll(headings, ",", "\t"))
	for _, item := range items {
		var cells []string
		for _, cell := range row(item) {
			cells = append(cells, printable(fmt.Sprint(cell)))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // a buffer takes everything
	out := bufio.NewWriter(w)
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
	return out.Flush()
}

// yesFlag is the flag of every subcommand that destroys something.
type yesFlag struct {
	Yes bool `short:"y" help:"Do not ask first."`
}

// confirm returns nil if --yes was given, or the answer to the question is yes.
func (f yesFlag) confirm(ctx context.Context, term *terminal, question string) error {
	if f.Yes {
		return nil
	}
	fmt.Fprintf(term.err, "%s [y/N] ", printable(question))
	answers := make(chan string, 1)
	go func() { // an interrupt does not end a read
		line, _ := bufio.NewReader(term.in).ReadString('\n') // no answer is no
		answers <- line
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-ctx.Done():
	}
	if !strings.HasSuffix(answer, "\n") {
		fmt.Fprintln(term.err)
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return errors.New("nothing was changed; answer y, or give --yes")
	}
	return nil
}
