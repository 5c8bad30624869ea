package api

import (
	"cmp"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/sharding"
)

// A request that is about all shards is sent on to each, this one too, as it came. Each answers for its own
// vhosts, with the rights of the user whom this shard has logged in. The parts are then put together:
//
//	a list            merged as it is written, in order (gather_list.go)
//	the overview      added up
//	an export         this shard's catalog, and the objects of all
//	one connection    the answer of the shard that has it
//
// A shard that does not answer makes the whole fail, unless the client has asked for what there is.

const (
	partialParameter = "partial"
	// missingHeader lists the shards that a partial answer lacks.
	missingHeader = "Cairnmq-Missing-Shards"
	// maxSmallPart bounds a part that is read whole, and is not reserved for.
	maxSmallPart = 1 << 20
)

type part struct {
	shard int
	*http.Response
}

// passedOn is a reply that another shard has made.
type passedOn struct{ *http.Response }

func (p passedOn) writeTo(w http.ResponseWriter) {
	maps.Copy(w.Header(), p.Header)
	w.WriteHeader(p.StatusCode)
	if _, err := io.Copy(w, p.Body); err != nil {
		panic(http.ErrAbortHandler) // or the answer would seem to have ended well
	}
}

func (c *call) closeParts() {
	for _, p := range c.parts {
		_ = p.Body.Close() // what was needed has been read
	}
}

// askParts fills parts with the answers of the shards that give one, and returns why the others do not.
func (c *call) askParts(keepsColumns bool) (missing []int, why error) {
	peers, e := c.options.Peers, sharding.EnvelopeFor(c.request)
	e.PartFor = withoutPassword(c.user)
	query := maps.Clone(c.query)
	if !keepsColumns {
		delete(query, "columns")
	}
	r := &http.Request{
		Method: strings.Replace(c.request.Method, http.MethodHead, http.MethodGet, 1), Host: c.request.Host,
		URL:    &url.URL{Path: c.request.URL.Path, RawPath: c.request.URL.RawPath, RawQuery: query.Encode()},
		Header: http.Header{"X-Reason": c.request.Header["X-Reason"], "X-Requested-With": c.request.Header["X-Requested-With"]},
	}
	if keeper := c.options.Keeper; keeper != nil {
		defer keeper.Steady()()
	}
	shards := peers.Shards()
	answers, failures := sharding.Each(shards, func(shard int) (answer *http.Response, _ error) {
		e := e
		e.Shard = shard
		err := peers.Persist(c.request.Context(), func() (_ int, err error) {
			answer, err = peers.Send(e, r.WithContext(c.request.Context()))
			return shard, err
		})
		return answer, err
	})
	for i, shard := range shards {
		if failures[i] == nil {
			c.parts = append(c.parts, part{shard, answers[i]})
		} else {
			missing = append(missing, shard)
		}
	}
	return missing, sharding.JoinFailures(failures)
}

func (c *call) gatherRoute(r route) (any, error) {
	_, isList := reflect.Zero(r.reply).Interface().(anyListing)
	isExport, isOfOne := r.reply == reflect.TypeFor[definitions](), c.path("connection")+c.path("channel") != ""
	if isOfOne {
		return c.gatherOne()
	}
	// An export that silently lacked a vhost could be taken for a whole one. So it waits for a move that is just ending.
	if isExport && !c.isSet(partialParameter) && c.options.Keeper != nil {
		if err := c.options.Keeper.Spread(c.request.Context()); err != nil {
			return nil, lacksShards(err)
		}
	}
	missing, why := c.askParts(isList)
	if len(c.parts) == 0 || why != nil && (!c.isSet(partialParameter) || r.method != http.MethodGet) {
		return nil, lacksShards(why)
	}
	if i := slices.IndexFunc(c.parts, func(p part) bool { return p.StatusCode >= http.StatusBadRequest }); i >= 0 {
		return passedOn{c.parts[i].Response}, nil
	}
	if len(missing) > 0 {
		c.writer.Header().Set(missingHeader, strings.Join(convert(missing, strconv.Itoa), ","))
	}
	// All parts have the same remarks, but for the one about samples that this shard has made already.
	c.writer.Header()[warningHeader] = c.parts[0].Header[warningHeader]
	switch {
	case r.method != http.MethodGet:
		return done{}, nil
	case isList:
		return c.mergeLists()
	case isExport:
		return c.joinExports()
	case r.reply == reflect.TypeFor[overview]():
		return c.addUpOverviews()
	default:
		return c.joinArrays()
	}
}

func lacksShards(why error) error {
	return fault.Unavailable.Errorf("The answer needs every shard: %v. With ?partial=true a list has the others", why)
}

// gatherOne is for a connection or a channel, whose name does not tell its vhost.
func (c *call) gatherOne() (any, error) {
	_, why := c.askParts(true)
	i := slices.IndexFunc(c.parts, func(p part) bool { return p.StatusCode != http.StatusNotFound })
	if i < 0 {
		return nil, cmp.Or(why, error(errNotFound))
	}
	return passedOn{c.parts[i].Response}, nil
}
