package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/internal/messagejson"
	"github.com/amqd/amqd/openwire"
)

// A part of an import ends at either of these.
const (
	partMessages = 1000
	partBytes    = 1 << 20
)

type importCommand struct {
	File   string `arg:"" help:"What amqd export wrote, or - for standard input."`
	To     string `placeholder:"QUEUE" help:"Put every message in this queue, in place of its own destination."`
	Again  bool   `help:"Import a file that has been imported before."`
	DryRun bool   `help:"Check the file, and say what would be imported."`
	httpFlags

	to openwire.Destination
}

func (c *importCommand) Validate() (err error) {
	if c.To != "" {
		if c.to, err = openwire.ParseDestination(c.To, openwire.KindQueue); err != nil {
			return fmt.Errorf("--to: %w", err)
		}
	}
	return nil
}

// A checkedFile is what the first reading of a file has found.
type checkedFile struct {
	name     string // as the broker's receipts have it
	firstID  string
	messages int64
	digest   importer.Digest
	// begun are the earlier imports whose messages the file begins with.
	begun []importer.FileImport
}

func (c *importCommand) Run(ctx context.Context, term *terminal) error {
	file, err := openMessageFile(ctx, term, c.File)
	if err != nil {
		return err
	}
	defer file.close()
	earlier, err := fetchAll[importer.FileImport](ctx, &c.httpFlags, "/imports", url.Values{})
	if err != nil {
		return err
	}
	checked, err := c.check(ctx, file, earlier)
	if err != nil {
		return errors.Join(err, errors.New("nothing was imported"))
	}
	start, err := c.chooseStart(checked, earlier)
	switch {
	case err != nil:
		return err
	case checked.messages == 0:
		_, err = fmt.Fprintln(term.out, "The file has no messages.")
		return err
	case start.Finished:
		_, err = fmt.Fprintf(term.out, "This file was imported at %s, so nothing was added. To import it once more, give --again.\n", start.Time.Local().Format(time.DateTime))
		return err
	case start.Messages > 0:
		fmt.Fprintf(term.err, "An earlier run imported the first %s.\n", count(int(start.Messages), "message"))
	}
	if c.DryRun {
		_, err = fmt.Fprintf(term.out, "Would import %s.\n", count(int(checked.messages-start.Messages), "message"))
		return err
	}
	u := &upload{importCommand: c, term: term, file: checked, key: start.Key, sent: start.Messages, lastPrinted: time.Now()}
	if err := u.run(ctx, file.lines()); err != nil {
		return fmt.Errorf("%s: %w\nstopped with %d of %s imported; run it again for the rest, and none will be repeated",
			printable(file.name), err, u.sent, count(int(checked.messages), "message"))
	}
	if u.expired > 0 {
		fmt.Fprintf(term.err, "Note: %d had expired, and no consumer will get those; to keep such a message, take its \"expires\" out.\n", u.expired)
	}
	_, err = fmt.Fprintf(term.out, "Imported %s.\n", count(u.taken, "message"))
	return err
}

func (c *importCommand) check(ctx context.Context, file *messageFile, earlier []importer.FileImport) (*checkedFile, error) {
	checked := &checkedFile{name: file.name}
	if !file.temporary {
		checked.name, _ = filepath.Abs(file.name) // it has been opened
	}
	byDigest := map[string][]importer.FileImport{}
	for _, each := range earlier {
		byDigest[each.Digest] = append(byDigest[each.Digest], each)
	}
	return checked, file.check(ctx, func(record messagejson.Record) error {
		if err := importer.Place(&record, c.to); err != nil {
			return err
		}
		if checked.messages == 0 {
			checked.firstID = importer.FirstID(record.Message)
		}
		checked.messages++
		checked.digest.Add(record)
		checked.begun = append(checked.begun, byDigest[checked.digest.String()]...)
		return nil
	})
}

// chooseStart returns the import to go on with, which may be a new one, or one that has finished.
func (c *importCommand) chooseStart(file *checkedFile, earlier []importer.FileImport) (importer.FileImport, error) {
	for _, each := range slices.Backward(file.begun) {
		if !each.Finished {
			return each, nil
		}
	}
	if c.Again {
		return importer.FileImport{Key: rand.Text()}, nil
	}
	if n := len(file.begun); n > 0 && file.begun[n-1].Messages == file.messages {
		return file.begun[n-1], nil
	}
	key := file.digest.String() // so two runs at once are one import
	for _, each := range earlier {
		sameFile := each.File == file.name && filepath.IsAbs(file.name) || each.FirstID == file.firstID && file.firstID != ""
		if sameFile && !each.Finished {
			return each, fmt.Errorf("an import of %s stopped after %s, which this file does not begin with, or not with the same --to, so it could repeat them\n"+
				"nothing was imported; undo the change, or take those lines out and give --again", printable(each.File), count(int(each.Messages), "message"))
		}
		if each.Key == key { // it went on with another file
			key = rand.Text()
		}
	}
	return importer.FileImport{Key: key}, nil
}

// An upload sends a file that has been checked, part by part.
type upload struct {
	*importCommand
	term        *terminal
	file        *checkedFile
	key         string
	lastPrinted time.Time

	sent           int64 // of the file's messages, the broker has these
	taken, expired int   // in this run

	part                rawBody
	messages            int64
	firstLine, lastLine int
}

func (u *upload) run(ctx context.Context, lines *messagejson.Reader) error {
	for n := range u.file.messages {
		line, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return errors.New("the file has become shorter")
		} else if err != nil {
			return err
		}
		if n < u.sent {
			continue
		}
		if u.messages >= partMessages || u.messages > 0 && len(u.part)+len(line)+lines.Line()-u.lastLine > partBytes {
			if err := u.send(ctx); err != nil {
				return err
			}
		}
		u.add(line, lines.Line())
	}
	return u.send(ctx)
}

// add keeps the blank lines, so that the broker numbers the others as the file does.
func (u *upload) add(line []byte, number int) {
	if u.messages == 0 {
		u.firstLine, u.lastLine = number, number
	}
	u.part = append(append(u.part, strings.Repeat("\n", number-u.lastLine)...), line...)
	u.lastLine = number
	u.messages++
}

func (u *upload) send(ctx context.Context) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	query := url.Values{
		"file": {u.file.name}, "to": {u.to.String()}, "first": {fmt.Sprint(u.sent)}, "line": {fmt.Sprint(max(u.firstLine, 1))},
		"more": {fmt.Sprint(u.sent+u.messages < u.file.messages)},
	}
	var out importer.PartOutcome
	// An interrupt lets the part in hand finish, which keeps the count exact.
	if err := u.callLong(context.WithoutCancel(ctx), http.MethodPost, "/imports/"+pathSegment(u.key)+"?"+query.Encode(), u.part, &out); err != nil {
		return err
	}
	u.sent, u.taken, u.expired = u.sent+u.messages, u.taken+out.Taken, u.expired+out.Expired
	u.part, u.messages = nil, 0
	if time.Since(u.lastPrinted) >= time.Second {
		u.lastPrinted = time.Now()
		fmt.Fprintf(u.term.err, "%d of %d imported so far\n", u.sent, u.file.messages)
	}
	return nil
}
