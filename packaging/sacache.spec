# git archive --prefix=sacache-0.2.0/ -o sacache-0.2.0.tar.gz HEAD && rpmbuild -tb sacache-0.2.0.tar.gz
# Leave a feature out with, for example, --without relay.
%bcond_without ibacm
%bcond_without netlink
%bcond_without published
%bcond_without relay

# The default compilers of EL8 and SLES 15 are too old. Choose another with --define 'gcc_version 13'.
%{!?gcc_version:%global gcc_version 12}
%{!?_unitdir:%global _unitdir %{_prefix}/lib/systemd/system}
# Link-time optimization is untested with the library's own operator new.
%global _lto_cflags %{nil}
# Plug-ins are not libraries, and the shim must not be taken for the real libibumad.
%global __provides_exclude_from ^%{_libdir}/(sacache|ibacm)/
%global services sacache.service %{?with_published:sacache-publish.service}
%global units %{services} sacache.socket sacache-metrics.timer

Name:           sacache
Version:        0.2.0
Release:        1%{?dist}
Summary:        Host-wide cache for the InfiniBand Subnet Administrator
License:        NOASSERTION
Source0:        %{name}-%{version}.tar.gz

%if 0%{?rhel} == 8
BuildRequires:  gcc-toolset-%{gcc_version}-annobin-plugin-gcc
BuildRequires:  gcc-toolset-%{gcc_version}-gcc-c++
%else
%if 0%{?suse_version} == 1500
BuildRequires:  gcc%{gcc_version}-c++
%else
BuildRequires:  gcc-c++ >= 11
%endif
%endif
%if 0%{?rhel} > 8 || 0%{?fedora}
BuildRequires:  libstdc++-static
%endif
%if 0%{?suse_version}
BuildRequires:  go-md2man
BuildRequires:  libboost_headers-devel >= 1.66
BuildRequires:  nlohmann_json-devel >= 3.6.1
%else
BuildRequires:  /usr/bin/go-md2man
BuildRequires:  boost-devel >= 1.66
BuildRequires:  json-devel >= 3.6.1
%endif
BuildRequires:  cli11-devel >= 2.1
# Meson needs it to find libraries that have no file for pkg-config.
BuildRequires:  cmake
BuildRequires:  fmt-devel >= 6.2
BuildRequires:  libpcap-devel >= 1.9
BuildRequires:  meson >= 0.58
BuildRequires:  pkgconfig(libsodium) >= 1.0.18
BuildRequires:  pkgconfig(libsystemd) >= 239
BuildRequires:  rdma-core-devel >= 28
BuildRequires:  systemd-rpm-macros
BuildRequires:  tomlplusplus-devel >= 3.3
%if %{with netlink}
BuildRequires:  pkgconfig(libmnl) >= 1.0.4
%endif
%if %{with published}
BuildRequires:  opensm-devel
BuildRequires:  pkgconfig(libcurl) >= 7.61
# The agent loads it when it first fetches a table.
Recommends:     libcurl.so.4()(64bit)
%endif
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%description
sacache answers the PathRecord and MCMemberRecord requests of unmodified
programs from shared memory, and counts multicast joins across processes.

This package has the agent and its command, the systemd units, the provider
for ibacm and the manual. It starts and enables nothing.

%package libs
Summary:        Libraries of the cache for the InfiniBand Subnet Administrator

%description libs
What programs load: the libraries, the preload and its plug-ins. A container
that uses its host's agent needs only this package.

%package devel
Summary:        Development files of the cache for the InfiniBand Subnet Administrator
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}
Requires:       rdma-core-devel

%description devel
The C headers of sacache, their man pages, and the files for pkg-config and
CMake.

%prep
%autosetup

%build
%if 0%{?rhel} == 8
. /opt/rh/gcc-toolset-%{gcc_version}/enable
%endif
%if 0%{?suse_version} == 1500
export CC=gcc-%{gcc_version} CXX=g++-%{gcc_version}
%endif
export CFLAGS="%{optflags}" CXXFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}"
meson setup build-package --buildtype plain --wrap-mode nodownload \
    --prefix %{_prefix} --libdir %{_libdir} --auto-features enabled -Dtests=disabled \
    %{!?with_ibacm:-Dibacm=disabled} %{!?with_netlink:-Dnetlink=disabled -Dibacm=disabled} \
    %{!?with_published:-Dpublished=disabled} %{!?with_relay:-Drelay=disabled}
ninja -C build-package -v %{?_smp_mflags}

%install
DESTDIR=%{buildroot} meson install -C build-package --no-rebuild
install -Dpm644 docs/examples/sacache.toml %{buildroot}%{_sysconfdir}/sacache/sacache.toml
install -pm644 CHANGELOG.md docs/*.md %{buildroot}%{_datadir}/doc/sacache

# The socket stays open through an upgrade, so that programs queue there while the agent restarts.
%if %{defined systemd_post}
%post
%systemd_post %{units}

%preun
%systemd_preun %{units}

%postun
%systemd_postun_with_restart %{services}
%endif

%post libs -p /sbin/ldconfig

%postun libs -p /sbin/ldconfig

%files
%dir %{_sysconfdir}/sacache
%config(noreplace) %{_sysconfdir}/sacache/sacache.toml
%{_bindir}/*
%{_unitdir}/*
%if %{with ibacm} && %{with netlink}
%{_libdir}/ibacm/
%endif
%{_datadir}/bash-completion/
%{_datadir}/modulefiles/
%{_datadir}/sacache/
%doc %{_datadir}/doc/sacache/
%{_mandir}/man[!3]/*

%files libs
%{_libdir}/*.so.*
%{_libdir}/libsacache-preload.so
%{_libdir}/sacache/

%files devel
%{_includedir}/sacache/
%{_libdir}/cmake/
%{_libdir}/libsacache-cm.so
%{_libdir}/libsacache.so
%{_libdir}/pkgconfig/*
%{_mandir}/man3/*

%changelog
* Sat Dec 26 2026 sacache maintainers <maintainers@sacache.invalid> - 0.2.0-1
- First RPM. CHANGELOG.md lists the changes.
