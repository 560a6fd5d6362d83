package protocol

// A relay links to the agent with a certificate that the manager has signed with the claim's key.
// Such a link takes RelayChannels and nothing else, and only for the ports that the certificate names.
const (
	// RelayUser is the certificate's one principal.
	RelayUser = "relay"
	// RelayPortsOption is the certificate's critical option. It has the ports' numbers, with spaces between.
	RelayPortsOption = "ports@nebula.inftyai.com"
	// RelayChannel is opened with a RelayRequest in SSH's encoding, and carries one TCP connection as package splice frames it.
	RelayChannel = "relay"
)

// RelayRequest asks for a connection to one of the Pod's ports.
type RelayRequest struct {
	Port uint32
	// IPv6 means that the client came over IPv6, on which alone the server may listen.
	IPv6 bool
}

// RelayRekeyBytes puts off the change of keys until SSH's count of packets calls for it. The library queues writes during
// that change, and stops reading if a channel closes while the queue is full, so each one could cost a busy link.
const RelayRekeyBytes = 1 << 62
