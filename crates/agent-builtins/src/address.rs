//! Which addresses are on the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Whether `address` is loopback, private, link-local, or special in any other way.
pub(crate) fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_private_v4(address),
        IpAddr::V6(address) => is_private_v6(address),
    }
}

/// As [`is_private`], for an address that the sandbox's proxy has resolved an allowed name to. VPNs
/// and transparent proxies answer for every name from the benchmarking or documentation ranges,
/// where no real host is, so such an address says nothing of the host.
#[cfg(any(target_os = "linux", test))]
pub(crate) fn is_private_answer(address: IpAddr) -> bool {
    let is_stand_in = match address {
        IpAddr::V4(it) => it.is_documentation() || matches!(it.octets(), [198, 18..=19, ..]),
        IpAddr::V6(_) => false,
    };
    is_private(address) && !is_stand_in
}

fn is_private_v4(address: Ipv4Addr) -> bool {
    match address.octets() {
        // "This network", which Linux takes for loopback.
        [0, ..] => true,
        // Shared address space: carrier-grade NAT, overlay networks, some clouds' own services.
        [100, 64..=127, ..] => true,
        // Protocol assignments, and benchmarking.
        [192, 0, 0, _] | [198, 18..=19, ..] => true,
        // Multicast, reserved and broadcast.
        [224..=255, ..] => true,
        _ => {
            address.is_loopback()
                || address.is_private()
                || address.is_link_local()
                || address.is_documentation()
        }
    }
}

fn is_private_v6(address: Ipv6Addr) -> bool {
    let v4 = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => is_private_v4(v4(high, low)),
        // Protocol assignments (Teredo among them), and documentation.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => true,
        // Only 2000::/3 is global.
        [first, ..] => !(0x2000..=0x3fff).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::{is_private, is_private_answer};

    fn check(addresses: &str, expected: bool) {
        for address in addresses.split_whitespace() {
            assert_eq!(is_private(address.parse().unwrap()), expected, "{address}");
        }
    }

    #[test]
    fn special_addresses_are_private() {
        check("0.0.0.0 0.1.2.3 127.0.0.1 127.255.255.254 10.0.0.1 172.16.0.0 172.31.255.255", true);
        check("192.168.1.1 169.254.0.1 100.64.0.0 100.127.255.255 192.0.0.8 198.19.0.1", true);
        check("192.0.2.1 224.0.0.1 240.0.0.1 255.255.255.255", true);
        check(":: ::1 fe80::1 fec0::1 fc00::1 fd12::1 ff02::1 2001::1 2001:db8::1 3fff::1", true);
    }

    #[test]
    fn an_ipv4_address_inside_an_ipv6_one_decides() {
        check("::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::", true);
        check("::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1::", false);
    }

    #[test]
    fn only_ranges_without_real_hosts_are_public_when_a_name_leads_to_it() {
        let addresses = ["198.18.0.7", "198.19.255.1", "192.0.2.1", "10.0.0.1", "fc00::1"];
        let answers = addresses.map(|it| is_private_answer(it.parse().unwrap()));
        assert_eq!(answers, [false, false, false, true, true]);
    }

    #[test]
    fn their_neighbours_are_public() {
        check("1.0.0.0 9.255.255.255 11.0.0.0 126.255.255.255 128.0.0.0 172.15.255.255", false);
        check("172.32.0.0 169.253.255.255 100.63.255.255 100.128.0.0 223.255.255.255", false);
        check("2001:200::1 2a00::1", false);
    }
}
