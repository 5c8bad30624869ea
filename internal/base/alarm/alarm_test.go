package alarm

import "testing"

func TestTheAlarmLastsUntilNothingIsShort(t *testing.T) {
	var a Alarm
	a.Set(Memory, true)
	cleared := a.Raised()
	a.Set(Disk, true)
	if a.Reason() != "low on disk & memory" || a.Set(Disk, true) {
		t.Errorf("reason %q", a.Reason())
	}
	a.Set(Memory, false)
	if a.Raised() != cleared || a.Reason() != "low on disk" {
		t.Errorf("with the disk still short: %v, %q", a.Raised(), a.Reason())
	}
	a.Set(Disk, false)
	<-cleared
	if a.Raised() != nil {
		t.Error("it is still raised")
	}
}
