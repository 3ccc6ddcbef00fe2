package measure

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"

	"sluice.dev/sluice/internal/testkit"
)

// ResidentMB is the memory that a process holds now, mapped files included.
func ResidentMB(t testing.TB, pid int) float64 { return statusMB(t, pid, "VmRSS") }

// PeakMB is the most memory that a process has held, mapped files included.
func PeakMB(t testing.TB, pid int) float64 { return statusMB(t, pid, "VmHWM") }

func statusMB(t testing.TB, pid int, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		testkit.Skip(t, "needs /proc")
	}
	kibibytes, err := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	testkit.Must(t, err)
	return kibibytes * 1024 / 1e6
}
