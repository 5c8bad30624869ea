package api

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

type testItem struct {
	VHost string `json:"vhost"`
	Name  string `json:"name"`
	Size  int    `json:"size"`
}

func (i testItem) label() label { return label{i.VHost, i.Name} }

func written(t *testing.T, value any) string {
	var text bytes.Buffer
	w := newJSONWriter(&text)
	w.write(reflect.ValueOf(value), nil)
	must(t, w.flush())
	return text.String()
}

func encoded(t *testing.T, value any) string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	must(t, encoder.Encode(value))
	return strings.TrimSuffix(text.String(), "\n")
}

func TestListsAgreeWithSortingEverything(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(1, 2))
	for range 300 {
		items := make([]testItem, random.IntN(120))
		for i := range items {
			items[i] = testItem{fmt.Sprint(random.IntN(2)), fmt.Sprint(random.IntN(40)), random.IntN(5)}
		}
		by, name, reverse := []string{"", "name", "size"}[random.IntN(3)], []string{"", "1"}[random.IntN(2)], random.IntN(2) == 0
		query := fmt.Sprintf("sort=%s&name=%s&sort_reverse=%t&use_regex=%t", by, name, reverse, random.IntN(4) == 0)

		matching := keep(slices.Clone(items), func(i testItem) bool { return strings.Contains(i.Name, name) })
		slices.SortStableFunc(matching, func(a, b testItem) int {
			first := map[string]int{"name": cmp.Compare(a.Name, b.Name), "size": a.Size - b.Size}[by]
			return cmp.Or(first, cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name))
		})
		if reverse {
			slices.Reverse(matching)
		}
		var want any = matching
		if size := random.IntN(12); size > 2 {
			pages := (len(matching) + size - 1) / size
			number := 1 + random.IntN(max(pages, 1))
			part := matching[(number-1)*size : min(number*size, len(matching))]
			query += fmt.Sprintf("&page=%d&page_size=%d", number, size)
			want = page{part, paging{number, pages, size, len(part), len(matching), len(items)}}
		}

		got, err := listViews(r.newCall(nil, request("GET things?"+query, "")), func(*call) []testItem { return items })
		must(t, err)
		if written(t, got) != encoded(t, want) {
			t.Fatalf("%s:\n got %s\nwant %s", query, written(t, got), encoded(t, want))
		}
	}
}

func TestLargeRepliesAreWrittenAsTheLibraryWouldEncodeThem(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/%3Cq%3E", `{"durable":true,"arguments":{"x-max-length":5,"note":"<&>"}}`)
	asked := r.newCall(nil, requestAs(access.Guest, "GET definitions", ""))
	all, q := ok(asked.export()), ok(r.broker.Queues("/"))[0]
	asked.vhost = "/"
	for _, reply := range []any{
		all, ok(asked.export()), definitions{}, channelDetail{}, queueDetail{},
		queueDetail{asked.viewQueue(&q, charts{}), []consumerView{{Tag: "a"}, {Tag: "b"}}, nil, asked.viewSettings(q)},
	} {
		equal(t, written(t, reply), encoded(t, reply))
	}
}

func TestPayloadsAreWrittenInPieces(t *testing.T) {
	// Each offset cuts the characters of several bytes in another place.
	for offset := range 4 {
		body := strings.Repeat("a", offset) + strings.Repeat("😀\x01\"é\u2028<", writeSize/4)
		for encoding, want := range map[string]string{encodingAuto: body, encodingBase64: base64.StdEncoding.EncodeToString([]byte(body))} {
			view := payloadFormat{Encoding: encoding}.view(message.New("", "", message.Properties{}, body), false)
			if written(t, view.Payload) != encoded(t, want) {
				t.Errorf("the payload differs as %s, after %d bytes", encoding, offset)
			}
		}
	}
}

func FuzzOutline(f *testing.F) {
	for _, seed := range []string{`{}`, `{ "a" : [ ] , "b\"\\":[1, "],", {"c":[2,3]}], "a": null }`, `{"\u0061":"\\"}`, `[1]`, `{"a":`, `{,:}]]"\`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		got, lengths := map[string]json.RawMessage{}, map[string]int{}
		for key, value := range members(text) {
			got[key], lengths[key] = value, arrayLength(value)
		}
		var want map[string]json.RawMessage
		if decode(text, &want) != nil || want == nil {
			return
		}
		equal(t, got, want)
		for key, value := range want {
			var items []json.RawMessage
			_ = json.Unmarshal(value, &items) // what is no array has none
			equal(t, lengths[key], len(items))
		}
	})
}
