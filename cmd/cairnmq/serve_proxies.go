package main

import (
	"fmt"
	"net/netip"
	"strings"
)

func parseProxies(given []string) (networks []netip.Prefix, _ error) {
	for _, text := range given {
		text = strings.TrimSpace(text)
		network, err := netip.ParsePrefix(text)
		if address, notOne := netip.ParseAddr(text); notOne == nil {
			network, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("--proxy-protocol-from: %q is not an address such as 10.0.0.7, or a network such as 10.0.0.0/24", text)
		}
		networks = append(networks, network)
	}
	return networks, nil
}
