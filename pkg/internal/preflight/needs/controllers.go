package needs

// UnsupportedController describes a name in --controllers that only the official controller has. For any other it is empty.
func UnsupportedController(name string) string {
	switch name {
	case "ingress":
		return "ALB Ingress"
	case "pvtz":
		return "PrivateZone"
	}
	return ""
}
