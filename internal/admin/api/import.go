package api

import "github.com/amqd/amqd/internal/admin/importer"

// ImportPath takes a importer.Import. Its body may be larger than others, as it
// must hold the largest message in base 64.
const ImportPath = "/import"

func (c *call) importPart() (any, error) {
	return c.Import(c.r.Context(), func(in *importer.Import) error { return ReadJSON(c.r, in) })
}

// ReceiptsPath gives an importer.ReceiptList.
const ReceiptsPath = ImportPath + "/receipts"

func (c *call) listReceipts() (any, error) {
	after := c.query.position("after")
	if c.query.err != nil {
		return nil, c.query.err
	}
	return c.Receipts(c.r.Context(), after)
}
