package recurrence

// Daylight saving makes a wall clock skip some readings and show others twice. One rule settles both:
// a reading is due at the first instant at which the clock shows it or a later one.
//
//	clock in spring   01:59:59  03:00:00                     02:30 is due at 03:00
//	clock in autumn   02:59:59  02:00:00 ... 03:00:00        02:30 was due before the clock went back
//
// So the readings that have been due by some instant are those up to the highest that the clock has
// shown. Readings and instants are both in seconds here.

import (
	"archive/zip"
	_ "embed" // For the zones.
	"io/fs"
	"sort"
	"strings"
	"sync"
	"time"
)

// zoneArchive is the IANA database, which is in the public domain, as Go's release compiles it.
// time.LoadLocation would prefer the host's files even to those of time/tzdata. Then a publish would
// read the disk, a name such as "localtime" would work, and the nodes of a cluster might disagree.
//
//go:generate install -m 644 $GOROOT/lib/time/zoneinfo.zip .
//go:embed zoneinfo.zip
var zoneArchive string

// zones has a loader for each name. All zones together take about a megabyte, so none is ever dropped.
var zones = sync.OnceValue(func() map[string]func() (*zone, error) {
	archive, err := zip.NewReader(strings.NewReader(zoneArchive), int64(len(zoneArchive)))
	if err != nil {
		panic("the embedded zones are damaged: " + err.Error())
	}
	loaders := make(map[string]func() (*zone, error), len(archive.File))
	for _, file := range archive.File {
		loaders[file.Name] = sync.OnceValues(func() (*zone, error) {
			data, err := fs.ReadFile(archive, file.Name)
			if err != nil {
				return nil, err
			}
			location, err := time.LoadLocationFromTZData(file.Name, data)
			return &zone{location}, err
		})
	}
	return loaders
})

type zone struct{ *time.Location }

var utc = &zone{time.UTC}

func zoneOf(name string) (*zone, bool) {
	if name == "UTC" {
		return utc, true
	}
	load, ok := zones()[name]
	if !ok {
		return nil, false
	}
	z, err := load()
	return z, err == nil
}

// day is more than any zone's distance from UTC. No zone changes its clocks twice within two days.
const day = 24 * 60 * 60

// highest returns the highest reading that the clock has shown up to an instant.
func (z *zone) highest(instant int64) int64 {
	earlier, current := z.offset(instant-day), z.offset(instant)
	if earlier <= current {
		return instant + current
	}
	return max(instant+current, z.change(instant-day, instant)-1+earlier)
}

// reaches returns the first instant at which the clock shows a reading or a later one.
func (z *zone) reaches(reading int64) int64 {
	earlier, later := z.offset(reading-day), z.offset(reading+day)
	if earlier == later {
		return reading - earlier
	}
	change := z.change(reading-day, reading+day)
	if reading-earlier < change {
		return reading - earlier
	}
	return max(reading-later, change)
}

// change returns the instant at which the clock is changed, between two that have different offsets.
// Time.ZoneBounds is of no use for it, since that also reports the turn of a year.
func (z *zone) change(from, to int64) int64 {
	before := z.offset(from)
	return from + int64(sort.Search(int(to-from), func(i int) bool { return z.offset(from+int64(i)) != before }))
}

func (z *zone) offset(instant int64) int64 {
	_, offset := time.Unix(instant, 0).In(z.Location).Zone()
	return int64(offset)
}
