package bench

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

// orderPool is JSON orders of about 1 KiB, end to end. As in real ones the names of the
// fields repeat, words come from short lists, and ids, amounts and times are random.
var orderPool = sync.OnceValue(func() []byte {
	o := orderWriter{rand.New(rand.NewPCG(1, 1))}
	pool := make([]byte, 0, poolSize+2*hugeBody)
	for at := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC); len(pool) < poolSize+hugeBody; at = at.Add(time.Duration(o.IntN(1e9))) {
		pool = o.appendOrder(pool, at)
	}
	return pool
})

type orderWriter struct{ *rand.Rand }

func (o orderWriter) oneOf(words ...string) string { return words[o.IntN(len(words))] }

func (o orderWriter) uuid() string {
	return fmt.Sprintf("%08x-%04x-4%03x-a%03x-%012x", o.Uint32(), o.IntN(1<<16), o.IntN(1<<12), o.IntN(1<<12), o.Int64N(1<<48))
}

// name returns one of a few thousand made-up words.
func (o orderWriter) name() string {
	return o.oneOf("Ar", "Bel", "Cor", "Dan", "El", "Fen", "Gal", "Har", "Is", "Jor", "Kel", "Lun", "Mar", "Nor", "Or", "Pel") +
		o.oneOf("a", "e", "i", "o", "u", "an", "er", "il", "os", "um", "ar", "en") +
		o.oneOf("by", "dale", "ford", "ham", "ka", "lin", "mont", "na", "rick", "son", "ton", "wick")
}

func (o orderWriter) appendOrder(dst []byte, at time.Time) []byte {
	first, last := o.name(), o.name()
	dst = fmt.Appendf(dst, `{"type":"order.placed","id":%q,"created_at":%q,"channel":%q,"currency":%q,`,
		o.uuid(), at.Format("2006-01-02T15:04:05.000Z"), o.oneOf("web", "ios", "android", "phone"), o.oneOf("EUR", "USD", "GBP"))
	dst = fmt.Appendf(dst, `"customer":{"id":%q,"name":"%s %s","email":"%[2]s.%[3]s@example.com"},`, o.uuid(), first, last)
	dst = fmt.Appendf(dst, `"shipping":{"method":%q,"street":"%d %s %s","city":%q,"postal_code":"%05d","country":%q},"items":[`,
		o.oneOf("standard", "express", "pickup"), 1+o.IntN(200), o.name(), o.oneOf("Road", "Street", "Lane"), o.name(), o.IntN(1e5), o.oneOf("DE", "US", "GB", "FR", "NL"))
	total := 0
	for range 3 + o.IntN(4) {
		quantity, price := 1+o.IntN(3), 99+50*o.IntN(400)
		total += quantity * price
		dst = fmt.Appendf(dst, `{"sku":"SKU-%06d","title":"%s %s","colour":%q,"quantity":%d,"unit_price_cents":%d,"tax_rate":%s},`,
			o.IntN(1e6), o.name(), o.oneOf("lamp", "chair", "kettle", "jacket", "notebook", "cable", "mug", "rug"),
			o.oneOf("black", "white", "red", "blue", "green"), quantity, price, o.oneOf("0.07", "0.19"))
	}
	return fmt.Appendf(dst[:len(dst)-1], `],"payment":{"method":%q,"reference":"pay_%016x","total_cents":%d,"status":"authorised"}}`+"\n",
		o.oneOf("card", "invoice", "wallet"), o.Uint64(), total)
}
