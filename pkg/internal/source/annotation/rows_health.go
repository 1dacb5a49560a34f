package annotation

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

func healthRows() []Row {
	tcpAndLayer7 := []setting.Protocol{setting.TCP, setting.HTTP, setting.HTTPS}
	// A CLB checks from the listener, with one switch for each layer.
	clb := func(param string, t setting.Type, byDefault string, protocols []setting.Protocol, needs ...setting.Need) *setting.Rule {
		switches := []setting.Need{
			{Key: setting.HealthCheckSwitch, Value: setting.On, Protocols: layer4()},
			{Key: setting.HealthCheckFlag, Value: setting.On, Protocols: layer7()},
		}
		return resetIfKnown(&setting.Rule{Scope: setting.Listener, Type: t, Protocols: protocols, Default: byDefault,
			Param: param, Needs: append(switches, needs...)})
	}
	// An NLB checks from the server group.
	nlb := func(param string, t setting.Type, byDefault string, needs ...setting.Need) *setting.Rule {
		return resetIfKnown(&setting.Rule{Scope: setting.Group, Type: t, Default: byDefault,
			Param: "HealthCheckConfig." + param, Field: "HealthCheck." + param,
			Needs: slices.Concat([]setting.Need{{Key: setting.HealthCheckFlag, Value: setting.On}}, needs)})
	}
	clbHTTP := setting.Need{Key: setting.HealthCheckType, Value: "http", Protocols: []setting.Protocol{setting.TCP}}
	nlbHTTP := setting.Need{Key: setting.HealthCheckType, Value: "HTTP"}
	threshold := number(2, 10, "")
	path := matching("a path of up to 80 characters that starts with /", `/[!-~]{0,79}`)
	codes := setOf(oneOf("http_2xx", "http_3xx", "http_4xx", "http_5xx"))
	domain := func(backend string) setting.Type {
		return either(oneOf(backend), lowerCase(matching("a name of up to 80 letters, digits, '.' or '-'", `[a-z0-9.-]{1,80}`)))
	}

	// The cloud cannot be told to check "the backend's port" again, so a reset names that port.
	clbPort := clb("HealthCheckConnectPort", checkPort(), "", nil)
	clbPort.Removal = setting.Reset
	nlbPort := nlb("HealthCheckConnectPort", number(0, 65535, ""), "0")
	nlbPort.Official = zeroIsUnset
	// The cloud gives a UDP group TCP checks too, unless it is told otherwise.
	nlbType := nlb("HealthCheckType", oneOf("TCP", "HTTP", "UDP"), "TCP")
	nlbType.DefaultFor = map[setting.Protocol]string{setting.UDP: "UDP"}
	nlbType.Initial = true
	nlbType.Former = "TCP"

	return []Row{
		{Key: setting.HealthCheckSwitch, Help: "Turns health checks of TCP and UDP listeners on or off.",
			CLB: &setting.Rule{Scope: setting.Listener, Type: onOff(), Protocols: layer4(), Default: setting.On,
				Removal: setting.Reset, Param: "HealthCheckSwitch", Field: "HealthCheck"}},
		{Key: setting.HealthCheckFlag, Help: "Turns health checks on or off; on a CLB those of HTTP and HTTPS listeners.",
			CLB: &setting.Rule{Scope: setting.Listener, Type: onOff(), Protocols: layer7(), Default: setting.Off, Sent: true,
				Removal: setting.Reset, Param: "HealthCheck"},
			NLB: &setting.Rule{Scope: setting.Group, Type: boolean(), Default: setting.On, Removal: setting.Reset,
				Param: "HealthCheckConfig.HealthCheckEnabled", Field: "HealthCheck.HealthCheckEnabled", Official: onlyOn()}},
		{Key: setting.HealthCheckType, Help: "The protocol of the check.",
			CLB: clb("HealthCheckType", oneOf("tcp", "http"), "tcp", []setting.Protocol{setting.TCP}),
			NLB: nlbType},
		{Key: setting.HealthCheckPort, Help: "The port that is checked. By default the backend's own.", CLB: clbPort, NLB: nlbPort},
		{Key: setting.HealthyThreshold, Help: "Passed checks in a row that make a backend healthy.",
			CLB: clb("HealthyThreshold", threshold, "3", nil),
			NLB: nlb("HealthyThreshold", threshold, "2")},
		{Key: setting.UnhealthyThreshold, Help: "Failed checks in a row that make a backend unhealthy.",
			CLB: clb("UnhealthyThreshold", threshold, "3", nil),
			NLB: nlb("UnhealthyThreshold", threshold, "2")},
		{Key: setting.HealthCheckInterval, Help: "The time between checks. An NLB allows more than 50 only for UDP checks.",
			CLB: clb("HealthCheckInterval", seconds(1, 50), "2", nil),
			NLB: nlb("HealthCheckInterval", seconds(1, 300), "5")},
		{Key: setting.HealthCheckTimeout, Help: "How long a check may take; on a CLB for TCP and UDP listeners.",
			CLB: clb("HealthCheckConnectTimeout", seconds(1, 300), "5", layer4()),
			NLB: nlb("HealthCheckConnectTimeout", seconds(1, 300), "5")},
		{Key: "health-check-timeout", Help: "How long a check of an HTTP or HTTPS listener may take.",
			CLB: clb("HealthCheckTimeout", seconds(1, 300), "5", layer7())},
		{Key: setting.HealthCheckURI, Help: "The path of an HTTP check.",
			CLB: clb("HealthCheckURI", path, "", tcpAndLayer7, clbHTTP),
			NLB: nlb("HealthCheckUrl", path, "", nlbHTTP)},
		{Key: "health-check-domain", Help: "The Host header of an HTTP check.",
			CLB: clb("HealthCheckDomain", domain("$_ip"), "$_ip", tcpAndLayer7, clbHTTP),
			NLB: nlb("HealthCheckDomain", domain("$SERVER_IP"), "", nlbHTTP)},
		{Key: "health-check-httpcode", Help: "The answers that pass an HTTP check.",
			CLB: clb("HealthCheckHttpCode", codes, "http_2xx", tcpAndLayer7, clbHTTP),
			NLB: nlb("HealthCheckHttpCode", indexed(codes), "http_2xx", nlbHTTP)},
		{Key: "health-check-method", Help: "The method of an HTTP check.",
			CLB: clb("HealthCheckMethod", oneOf("head", "get"), "", layer7()),
			NLB: nlb("HttpCheckMethod", oneOf("GET", "HEAD"), "GET", nlbHTTP)},
	}
}

// resetIfKnown makes a removal return to the default, where a default is confirmed.
func resetIfKnown(rule *setting.Rule) *setting.Rule {
	if rule.Default != "" {
		rule.Removal = setting.Reset
	}
	return rule
}

// checkPort takes -520, the old way to write "the backend's port", for "not set".
func checkPort() setting.Type {
	t := number(1, 65535, "")
	parse := t.Read
	t.Read = func(text string) (string, error) {
		if text == "-520" {
			return "", nil
		}
		return parse(text)
	}
	return t
}
