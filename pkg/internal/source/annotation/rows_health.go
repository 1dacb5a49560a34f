package annotation

import "slices"

// The keys of health checks that code refers to.
const (
	HealthCheckSwitch Key = "health-check-switch"
	HealthCheckFlag   Key = "health-check-flag"
	HealthCheckType   Key = "health-check-type"
	HealthCheckPort   Key = "health-check-connect-port"
	HealthCheckURI    Key = "health-check-uri"

	HealthCheckInterval Key = "health-check-interval"
	HealthyThreshold    Key = "healthy-threshold"
	UnhealthyThreshold  Key = "unhealthy-threshold"
)

func healthRows() []Row {
	tcpAndLayer7 := []Protocol{TCP, HTTP, HTTPS}
	// A CLB checks from the listener, with one switch for each layer.
	clb := func(param string, t Type, byDefault string, protocols []Protocol, needs ...Need) *Rule {
		rule := &Rule{Scope: Listener, Type: t, Protocols: protocols, Default: byDefault, Param: param, Needs: slices.Concat([]Need{
			{Key: HealthCheckSwitch, Value: On, Protocols: layer4()},
			{Key: HealthCheckFlag, Value: On, Protocols: layer7()},
		}, needs)}
		return resetIfKnown(rule)
	}
	// An NLB checks from the server group.
	nlb := func(param string, t Type, byDefault string, needs ...Need) *Rule {
		return resetIfKnown(&Rule{Scope: Group, Type: t, Default: byDefault, Param: "HealthCheckConfig." + param, Field: "HealthCheck." + param,
			Needs: slices.Concat([]Need{{Key: HealthCheckFlag, Value: On}}, needs)})
	}
	clbHTTP := Need{Key: HealthCheckType, Value: "http", Protocols: []Protocol{TCP}}
	nlbHTTP := Need{Key: HealthCheckType, Value: "HTTP"}
	threshold := number(2, 10, "")
	path := matching("a path of up to 80 characters that starts with /", `/[!-~]{0,79}`)
	codes := setOf(oneOf("http_2xx", "http_3xx", "http_4xx", "http_5xx"))
	domain := func(backend string) Type {
		return either(oneOf(backend), lowerCase(matching("a name of up to 80 letters, digits, '.' or '-'", `[a-z0-9.-]{1,80}`)))
	}

	// The cloud cannot be told to check "the backend's port" again, so a reset names that port.
	clbPort := clb("HealthCheckConnectPort", checkPort(), "", nil)
	clbPort.Removal = Reset
	nlbPort := nlb("HealthCheckConnectPort", number(0, 65535, ""), "0")
	nlbPort.official = zeroIsUnset
	// The cloud gives a UDP group TCP checks too, unless it is told otherwise.
	nlbType := nlb("HealthCheckType", oneOf("TCP", "HTTP", "UDP"), "TCP")
	nlbType.DefaultFor = map[Protocol]string{UDP: "UDP"}
	nlbType.Initial, nlbType.Former = true, "TCP"

	return []Row{
		{Key: HealthCheckSwitch, Help: "Turns health checks of TCP and UDP listeners on or off.",
			CLB: &Rule{Scope: Listener, Type: onOff(), Protocols: layer4(), Default: On, Removal: Reset, Param: "HealthCheckSwitch", Field: "HealthCheck"}},
		{Key: HealthCheckFlag, Help: "Turns health checks on or off; on a CLB those of HTTP and HTTPS listeners.",
			CLB: &Rule{Scope: Listener, Type: onOff(), Protocols: layer7(), Default: Off, Sent: true, Removal: Reset, Param: "HealthCheck"},
			NLB: &Rule{Scope: Group, Type: boolean(), Default: On, Removal: Reset, Param: "HealthCheckConfig.HealthCheckEnabled", Field: "HealthCheck.HealthCheckEnabled", official: onlyOn()}},
		{Key: HealthCheckType, Help: "The protocol of the check.",
			CLB: clb("HealthCheckType", oneOf("tcp", "http"), "tcp", []Protocol{TCP}), NLB: nlbType},
		{Key: HealthCheckPort, Help: "The port that is checked. By default the backend's own.", CLB: clbPort, NLB: nlbPort},
		{Key: HealthyThreshold, Help: "Passed checks in a row that make a backend healthy.",
			CLB: clb("HealthyThreshold", threshold, "3", nil), NLB: nlb("HealthyThreshold", threshold, "2")},
		{Key: UnhealthyThreshold, Help: "Failed checks in a row that make a backend unhealthy.",
			CLB: clb("UnhealthyThreshold", threshold, "3", nil), NLB: nlb("UnhealthyThreshold", threshold, "2")},
		{Key: HealthCheckInterval, Help: "The time between checks. An NLB allows more than 50 only for UDP checks.",
			CLB: clb("HealthCheckInterval", seconds(1, 50), "2", nil), NLB: nlb("HealthCheckInterval", seconds(1, 300), "5")},
		{Key: "health-check-connect-timeout", Help: "How long a check may take; on a CLB for TCP and UDP listeners.",
			CLB: clb("HealthCheckConnectTimeout", seconds(1, 300), "5", layer4()), NLB: nlb("HealthCheckConnectTimeout", seconds(1, 300), "5")},
		{Key: "health-check-timeout", Help: "How long a check of an HTTP or HTTPS listener may take.",
			CLB: clb("HealthCheckTimeout", seconds(1, 300), "5", layer7())},
		{Key: HealthCheckURI, Help: "The path of an HTTP check.",
			CLB: clb("HealthCheckURI", path, "", tcpAndLayer7, clbHTTP), NLB: nlb("HealthCheckUrl", path, "", nlbHTTP)},
		{Key: "health-check-domain", Help: "The Host header of an HTTP check.",
			CLB: clb("HealthCheckDomain", domain("$_ip"), "$_ip", tcpAndLayer7, clbHTTP), NLB: nlb("HealthCheckDomain", domain("$SERVER_IP"), "", nlbHTTP)},
		{Key: "health-check-httpcode", Help: "The answers that pass an HTTP check.",
			CLB: clb("HealthCheckHttpCode", codes, "http_2xx", tcpAndLayer7, clbHTTP), NLB: nlb("HealthCheckHttpCode", indexed(codes), "http_2xx", nlbHTTP)},
		{Key: "health-check-method", Help: "The method of an HTTP check.",
			CLB: clb("HealthCheckMethod", oneOf("head", "get"), "", layer7()), NLB: nlb("HttpCheckMethod", oneOf("GET", "HEAD"), "GET", nlbHTTP)},
	}
}

// resetIfKnown makes a removal return to the default, where a default is confirmed.
func resetIfKnown(rule *Rule) *Rule {
	if rule.Default != "" {
		rule.Removal = Reset
	}
	return rule
}

// checkPort takes -520, the old way to write "the backend's port", for "not set".
func checkPort() Type {
	t := number(1, 65535, "")
	parse := t.parse
	t.parse = func(text string) (string, error) {
		if text == "-520" {
			return "", nil
		}
		return parse(text)
	}
	return t
}
