package limits_test

import (
	"testing"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/testkit"
)

func TestOnlyListedHostsAreAllowed(t *testing.T) {
	var hosts limits.Hosts
	testkit.Must(t, hosts.CheckURL("https://any.example"))
	testkit.Must(t, hosts.Set("Kit.example, *.corp.example"))
	testkit.Must(t, hosts.Set("forge.example:443,192.0.2.0/24,[2001:db8::1]:8443"))
	for address, want := range map[string]bool{
		"https://kit.example/a": true, "ssh://git@KIT.example.:2222/a": true, "https://a.b.corp.example": true,
		"https://forge.example": true, "http://forge.example:443": true, "http://192.0.2.7:3000": true,
		"http://[::ffff:192.0.2.7]": true, "https://[2001:db8:0::1]:8443": true,

		"https://corp.example": false, "https://evilcorp.example": false, "https://kit.example.other.example": false,
		"https://kit.example@other.example": false, "https://other.example/kit.example": false, "https://\u212ait.example": false,
		"http://forge.example": false, "http://198.51.100.7": false, "http://3221225991": false, "https://[2001:db8::1]": false,
		"http://[2001:db8::2%25.corp.example]": false,
	} {
		if err := hosts.CheckURL(address); (err == nil) != want {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestAnEntryThatIsNoHostIsRefused(t *testing.T) {
	for _, text := range []string{"", "a.example,", "*", "a.*.example", "https://a.example", "a.example/path", "a.example:http", "a.example:0", "10.0.0.0/33"} {
		if new(limits.Hosts).Set(text) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
