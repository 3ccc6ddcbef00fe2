package limits

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// Hosts lists, with commas between, the servers that users' objects may name.
// An entry is NAME, *.DOMAIN or an IP address, each with an optional port, or
// a range such as 10.0.0.0/8. The empty list allows all.
//
// Hosts are judged as they are written and never resolved, so a range admits addresses and no names.
type Hosts string

var hostName = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// Set adds entries, so that the flag can be repeated.
func (h *Hosts) Set(text string) error {
	for entry := range strings.SplitSeq(text, ",") {
		if entry = strings.TrimSpace(entry); !validHostEntry(entry) {
			return fmt.Errorf("%q is not a host; write git.example.com, *.example.com, git.example.com:8443 or 10.0.0.0/8", entry)
		}
		*h = Hosts(strings.TrimPrefix(string(*h)+","+entry, ","))
	}
	return nil
}

func validHostEntry(entry string) bool {
	if _, err := netip.ParsePrefix(entry); err == nil {
		return true
	}
	name, port := splitHost(entry)
	if number, err := strconv.ParseUint(port, 10, 16); port != "" && (err != nil || number == 0) {
		return false
	}
	_, err := netip.ParseAddr(name)
	return err == nil || hostName.MatchString(name)
}

func (h *Hosts) String() string { return string(*h) }

// Type names the flag's value in help.
func (*Hosts) Type() string { return "hosts" }

// splitHost gives one spelling for each name and address.
func splitHost(host string) (name, port string) {
	name, port, err := net.SplitHostPort(host)
	if err != nil {
		name, port = strings.Trim(host, "[]"), ""
	}
	if address, err := netip.ParseAddr(name); err == nil {
		return address.Unmap().String(), port
	}
	// Only ASCII: Unicode folds some other letters into these, and DNS does not.
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, strings.TrimSuffix(name, ".")), port
}

var usualPorts = map[string]string{"http": "80", "https": "443", "ssh": "22", "git": "9418"}

// Check returns a HostError unless a URL with this scheme may name host, which may have a port.
func (h Hosts) Check(scheme, host string) error {
	if h == "" {
		return nil
	}
	name, port := splitHost(host)
	for entry := range strings.SplitSeq(string(h), ",") {
		if admits(entry, name, cmp.Or(port, usualPorts[scheme])) {
			return nil
		}
	}
	return &HostError{Host: host}
}

// CheckURL is Check for a whole URL. One that does not parse is left to its reader.
func (h Hosts) CheckURL(text string) error {
	if address, err := url.Parse(text); err == nil && address.Host != "" {
		return h.Check(address.Scheme, address.Host)
	}
	return nil
}

func admits(entry, name, port string) bool {
	if network, err := netip.ParsePrefix(entry); err == nil {
		address, err := netip.ParseAddr(name)
		return err == nil && network.Contains(address)
	}
	pattern, onlyPort := splitHost(entry)
	if onlyPort != "" && onlyPort != port {
		return false
	}
	if domain, wild := strings.CutPrefix(pattern, "*"); wild {
		return hostName.MatchString(name) && strings.HasSuffix(name, domain)
	}
	return name == pattern
}

// HostError reports a host that the administrator has not allowed.
type HostError struct{ Host string }

func (e *HostError) Error() string {
	return fmt.Sprintf("the host %s is not allowed; use another, or ask the administrator to add it to --%s", e.Host, AllowedHostsFlag)
}
