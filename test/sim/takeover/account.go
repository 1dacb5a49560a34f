package takeover

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// account is what existed before the recording began.
type account struct {
	VPC       struct{ VPCID, CIDRBlock, RouteTableID string }
	VSwitches []struct{ VSwitchID, ZoneID, CIDRBlock string }
	Instances []struct {
		InstanceID, InstanceName, InstanceType, InstanceChargeType, SpotStrategy string
		VPCAttributes                                                            struct{ VSwitchID string }
		Tags                                                                     map[string]string
	}
	NetworkInterfaces []struct {
		NetworkInterfaceID, Type, InstanceID, VSwitchID, PrivateIPAddress string
		PrivateIPAddresses                                                []string
	}
	Certificates struct{ SLB, NLB []string }
}

// seed adds what the cloud lacks, and leaves alone what an earlier recording or the test has put there.
func (a account) seed(cloud *sim.Cloud) {
	if a.VPC.VPCID != sim.VPCID {
		cloud.AddVPC(sim.VPC{ID: a.VPC.VPCID, CIDR: a.VPC.CIDRBlock, RouteTableID: a.VPC.RouteTableID})
	}
	for _, v := range a.VSwitches {
		if v.VSwitchID != sim.VSwitchH && v.VSwitchID != sim.VSwitchI {
			cloud.AddVSwitch(sim.VSwitch{ID: v.VSwitchID, VPCID: a.VPC.VPCID, Zone: v.ZoneID, CIDR: v.CIDRBlock})
		}
	}
	a.seedInstances(cloud)
	for _, e := range a.NetworkInterfaces {
		if e.Type == "Primary" {
			continue
		}
		known, _ := cloud.ENI(e.NetworkInterfaceID)
		for _, address := range e.PrivateIPAddresses {
			if !slices.Contains(known.IPs, address) {
				known.IPs = append(known.IPs, address)
			}
		}
		cloud.AddENI(sim.ENI{ID: e.NetworkInterfaceID, InstanceID: e.InstanceID, VSwitchID: e.VSwitchID, IPs: known.IPs})
	}
	present := cloud.Certificates()
	for product, ids := range map[string][]string{sim.ProductSLB: a.Certificates.SLB, sim.ProductCAS: a.Certificates.NLB} {
		for _, id := range ids {
			if !slices.ContainsFunc(present, func(cert sim.Certificate) bool { return cert.ID == id }) {
				cloud.AddCertificate(sim.Certificate{ID: id, Product: product})
			}
		}
	}
}

func (a account) seedInstances(cloud *sim.Cloud) {
	for _, i := range a.Instances {
		if _, exists := cloud.Instance(i.InstanceID); exists {
			continue
		}
		instance := sim.Instance{
			ID: i.InstanceID, Name: i.InstanceName, Type: i.InstanceType, ChargeType: i.InstanceChargeType,
			SpotStrategy: i.SpotStrategy, VSwitchID: i.VPCAttributes.VSwitchID, Tags: i.Tags,
		}
		for _, e := range a.NetworkInterfaces {
			if e.Type == "Primary" && e.InstanceID == i.InstanceID {
				instance.PrimaryENIID, instance.PrivateIP = e.NetworkInterfaceID, e.PrivateIPAddress
			}
		}
		cloud.AddInstance(instance)
	}
}
