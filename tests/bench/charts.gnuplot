# Run in the directory where bench left its data.
set datafile separator "\t"
set style fill solid noborder
set border 1 linecolor "#888888"
set xtics nomirror textcolor "#444444"
set ytics scale 0
set grid xtics linetype 1 linecolor "#e4e4e4"
set logscale x
unset mxtics
set bmargin 3.5
blue = "#2a6fb0"
orange = "#e08a2e"

set terminal svg size 760,480 font "sans-serif,13" background "white" noenhanced
set output "lookups.svg"
set xrange [1:1e6]
set yrange [] reverse
set offsets 0, 0, 0.2, 0.2
set xtics ("1 ns" 1, "10 ns" 10, "100 ns" 100, "1 µs" 1e3, "10 µs" 1e4, "100 µs" 1e5, "1 ms" 1e6)
set xlabel "Time for one lookup (logarithmic)"
set key top right
plot "lookups.tsv" using 2:0:(1):2:($0 - 0.36):0:ytic(1) with boxxyerror linecolor rgb blue title "2,000 paths", \
     "" using 2:($0 - 0.18):3 with labels left offset 0.3, 0 notitle, \
     "" using 4:0:(1):4:0:($0 + 0.36) with boxxyerror linecolor rgb orange title "48,000 paths", \
     "" using 4:($0 + 0.18):5 with labels left offset 0.3, 0 notitle

set terminal svg size 760,200 font "sans-serif,13" background "white" noenhanced
set output "job.svg"
set xrange [0.5:4e6]
set xtics ("1" 1, "10" 10, "100" 100, "1,000" 1e3, "10,000" 1e4, "100,000" 1e5, "1,000,000" 1e6)
set xlabel "Path queries at the SA (logarithmic)"
plot "job.tsv" using 2:0:(0.5):2:($0 - 0.3):($0 + 0.3):ytic(1) with boxxyerror linecolor rgb blue notitle, \
     "" using 2:0:3 with labels left offset 0.3, 0 notitle
