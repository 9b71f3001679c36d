// Two modules that kernels call as functions. bits.xml describes them to ndpipe.

// The CRC-32 of one more word, two cycles later. It takes new arguments in every cycle.
module crc32_word (
    input clock,
    input [31:0] crc,
    input [31:0] word,
    output reg [31:0] next
);
    function [31:0] shift_16(input [31:0] x);
        integer k;
        begin
            shift_16 = x;
            for (k = 0; k < 16; k = k + 1)
                shift_16 = (shift_16 >> 1) ^ (shift_16[0] ? 32'hEDB88320 : 32'h0);
        end
    endfunction

    reg [31:0] halfway;
    always @(posedge clock) begin
        halfway <= shift_16(crc ^ word);
        next <= shift_16(halfway);
    end
endmodule

// The greatest common divisor of two numbers above 0, in as many cycles as that takes.
module gcd_unit (
    input clock,
    input resetn,
    input ivalid,
    output oready,
    output ovalid,
    input iready,
    input [7:0] a,
    input [7:0] b,
    output reg [7:0] x
);
    reg busy;
    reg [7:0] y;
    assign oready = !busy;
    assign ovalid = busy && x == y;
    always @(posedge clock) begin
        if (!busy) {x, y} <= {a, b};
        else if (x > y) x <= x - y;
        else if (y > x) y <= y - x;
        busy <= resetn && (busy ? !(ovalid && iready) : ivalid);
    end
endmodule
