package admin_test

import (
	"fmt"
	"os"
	"path/filepath"
)

// seesIn is sees for a part of the page.
func (c *chromium) seesIn(part string, texts ...string) {
	c.Helper()
	for _, text := range texts {
		c.until(fmt.Sprintf("[...document.querySelectorAll(%s)].some(part => part.innerText.includes(%s))", quoted(part), quoted(text)))
	}
}

// lacks waits for each text to be gone from the page.
func (c *chromium) lacks(texts ...string) {
	c.Helper()
	for _, text := range texts {
		c.until(fmt.Sprintf("!document.body.innerText.includes(%s)", quoted(text)))
	}
}

// rowWith is an expression for the first row that has cells which begin with each of some texts.
func rowWith(cells []string) string {
	test := "true"
	for _, cell := range cells {
		test += fmt.Sprintf(" && [...row.cells].some(cell => cell.innerText.startsWith(%s))", quoted(cell))
	}
	return "[...document.querySelectorAll('tbody tr')].find(row => " + test + ")"
}

func (c *chromium) seesRow(cells ...string) {
	c.Helper()
	c.until(rowWith(cells) + " !== undefined")
}

// clickInRow clicks a button or a link in the row that has a cell.
func (c *chromium) clickInRow(cell, label string) {
	c.Helper()
	c.until(fmt.Sprintf("{ const it = [...%s?.querySelectorAll('a, button') ?? []].find(it => it.textContent === %s); it?.click(); it !== undefined }",
		rowWith([]string{cell}), quoted(label)))
}

// followIn clicks the first link in a part of the page whose text begins with a label.
func (c *chromium) followIn(part, label string) {
	c.Helper()
	c.until(fmt.Sprintf("{ const it = [...document.querySelectorAll('%s a')].find(a => a.textContent.startsWith(%s) && a.checkVisibility()); it?.click(); it !== undefined }",
		part, quoted(label)))
}

func (c *chromium) openMessage(row int) {
	c.Helper()
	c.until(fmt.Sprintf("{ const it = document.querySelectorAll('button.link')[%d]; it?.click(); it !== undefined }", row))
	c.until("document.querySelector('dialog') !== null")
}

func (c *chromium) closeDialog() {
	c.Helper()
	c.click("dialog", "Close")
	c.until("!document.querySelector('dialog')")
}

// tick clicks the first visible checkbox in a part of the page.
func (c *chromium) tick(part string) {
	c.Helper()
	c.until(fmt.Sprintf("{ const it = [...document.querySelectorAll('%s [type=checkbox]')].find(box => box.checkVisibility()); it?.click(); it !== undefined }", part))
}

// submit types in a field of the page, and presses Enter.
func (c *chromium) submit(label, text string) {
	c.Helper()
	c.until(fmt.Sprintf(`{ const it = document.querySelector('main [aria-label="%s"]'); it?.select(); it !== null && it === document.activeElement }`, label))
	c.press(text + "\r")
}

// addValue adds a property, an entry or an item to the message that is being written.
func (c *chromium) addValue(noun, name, kind, value string) {
	c.Helper()
	c.click("dialog", "Add "+noun)
	for part, text := range map[string]string{"Name": name, "Type": kind, "Value": value} {
		c.evaluate(fmt.Sprintf(`[...document.querySelectorAll('[aria-label="%s of the %s"]')].at(-1).value = %s`, part, noun, quoted(text)))
	}
}

// pick gives a file to the dialog.
func (c *chromium) pick(name, content string) {
	c.Helper()
	file := filepath.Join(c.TempDir(), name)
	c.ok(os.WriteFile(file, []byte(content), 0o600))
	const picker = "document.querySelector('dialog[open] [type=file]')"
	c.until(picker + " !== null")
	id := c.call("Runtime.evaluate", `{"expression": %s}`, quoted(picker)).Result.ObjectID
	c.call("DOM.setFileInputFiles", `{"objectId": %q, "files": [%s]}`, id, quoted(file))
}

// reload waits for the old page to be gone.
func (c *chromium) reload() {
	c.Helper()
	c.evaluate("window.isOld = true")
	c.call("Page.reload", "{}")
	c.until("!window.isOld")
}
