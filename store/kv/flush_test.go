package kv

import "testing"

func TestWritingFarAheadOfAFlushIsCongestionUntilItEnds(t *testing.T) {
	d := &DB{memTableSize: 100}
	d.flushLag.add(500)
	if d.Congested() != nil {
		t.Fatal("it is congested without a flush")
	}
	d.flushLag.begin()
	d.flushLag.add(74)
	if d.Congested() != nil {
		t.Fatal("it is congested too soon")
	}
	d.flushLag.add(1)
	flushed := d.Congested()
	if flushed == nil {
		t.Fatal("it is not congested")
	}
	d.flushLag.end()
	<-flushed
	if d.Congested() != nil {
		t.Error("it is still congested")
	}
}
