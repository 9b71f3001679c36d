// A design that does on its bus whatever a test tells it to, right or wrong. See puppet.py.
//
// Kernel 0, the player, offers a list of items on each of AR, AW and W, and logs every transfer.
// Kernel 1, the timer, only lets time pass, and sets the probes as it is told.
// Three pipes, a to b, c to d and e to f, add 1 to what flows through them.
module pipe #(parameter BITS = 8) (
    input clk, input in_valid, output in_ready, input [BITS-1:0] in_data,
    output reg valid = 0, input ready, output reg [BITS-1:0] data = 0, output moved
);
    assign in_ready = !valid || ready;
    assign moved = in_valid && in_ready || valid && ready;
    always @(posedge clk) if (in_ready) {valid, data} <= {in_valid, in_data + 1'b1};
endmodule

module puppet (
    input ap_clk, input ap_rst_n, output interrupt,
    input s_axi_control_awvalid, output s_axi_control_awready, input [15:0] s_axi_control_awaddr,
    input s_axi_control_wvalid, output s_axi_control_wready, input [31:0] s_axi_control_wdata,
    input [3:0] s_axi_control_wstrb,
    output reg s_axi_control_bvalid = 0, input s_axi_control_bready,
    output [1:0] s_axi_control_bresp,
    input s_axi_control_arvalid, output s_axi_control_arready, input [15:0] s_axi_control_araddr,
    output reg s_axi_control_rvalid = 0, input s_axi_control_rready,
    output reg [31:0] s_axi_control_rdata = 0, output [1:0] s_axi_control_rresp,
    output m_axi_gmem_arvalid, input m_axi_gmem_arready, output [`ID-1:0] m_axi_gmem_arid,
    output [`ADDRESS-1:0] m_axi_gmem_araddr, output [7:0] m_axi_gmem_arlen,
    output [2:0] m_axi_gmem_arsize, output [1:0] m_axi_gmem_arburst,
    input m_axi_gmem_rvalid, output m_axi_gmem_rready, input [`ID-1:0] m_axi_gmem_rid,
    input [`BUS-1:0] m_axi_gmem_rdata, input [1:0] m_axi_gmem_rresp, input m_axi_gmem_rlast,
    output m_axi_gmem_awvalid, input m_axi_gmem_awready, output [`ID-1:0] m_axi_gmem_awid,
    output [`ADDRESS-1:0] m_axi_gmem_awaddr, output [7:0] m_axi_gmem_awlen,
    output [2:0] m_axi_gmem_awsize, output [1:0] m_axi_gmem_awburst,
    output m_axi_gmem_wvalid, input m_axi_gmem_wready, output [`BUS-1:0] m_axi_gmem_wdata,
    output [`BUS/8-1:0] m_axi_gmem_wstrb, output m_axi_gmem_wlast,
    input m_axi_gmem_bvalid, output m_axi_gmem_bready, input [`ID-1:0] m_axi_gmem_bid,
    input [1:0] m_axi_gmem_bresp,
    input s_axis_a_tvalid, output s_axis_a_tready, input [23:0] s_axis_a_tdata,
    output m_axis_b_tvalid, input m_axis_b_tready, output [23:0] m_axis_b_tdata,
    input s_axis_c_tvalid, output s_axis_c_tready, input [23:0] s_axis_c_tdata,
    output m_axis_d_tvalid, input m_axis_d_tready, output [23:0] m_axis_d_tdata,
    input s_axis_e_tvalid, output s_axis_e_tready, input [103:0] s_axis_e_tdata,
    output m_axis_f_tvalid, input m_axis_f_tready, output [103:0] m_axis_f_tdata
);
    // Words of the player's window. An item is five words: time, flags, low, high and ID or data.
    localparam READS = 20, ADDRESSES = 21, BEATS = 22, HABITS = 23, HOLD = 24;
    localparam AR = 32, AW = 192, W = 352;
    // Words of the timer's window.
    localparam LENGTH = 1024 + 20, MOOD = 1024 + 21;

    reg [31:0] word[0:2047];
    reg [31:0] log[0:8191];  // 256 transfers of 4 words for each of AR, AW, W, R and B
    reg [31:0] logged[0:4];
    reg [1:0] busy = 0, done = 0, raised = 0;
    reg [31:0] now = 0, elapsed = 0, reads_done = 0;
    reg read_error = 0;
    reg [2:0] stalled = 0;
    integer i;
    initial begin
        for (i = 0; i < 2048; i = i + 1) word[i] = 0;
        for (i = 0; i < 5; i = i + 1) logged[i] = 0;
    end

    wire [31:0] ar = AR + 5 * logged[0], aw = AW + 5 * logged[1], w = W + 5 * logged[2];
    wire [31:0] ar_flags = word[ar+1], aw_flags = word[aw+1], w_flags = word[w+1];
    wire [31:0] habits = word[HABITS], mood = word[MOOD];
    wire [2:0] drop = habits[2:0] & stalled, wobble = habits[5:3] & stalled;
    wire hasty = habits[6], forgiving = habits[7];

    assign m_axi_gmem_arvalid = busy[0] && logged[0] < word[READS] && now >= word[ar] && !drop[0]
        || `VALID_IN_RESET == 1 && !ap_rst_n;
    assign {m_axi_gmem_arburst, m_axi_gmem_arsize, m_axi_gmem_arlen} = ar_flags[12:0];
    assign m_axi_gmem_araddr = {word[ar+3], word[ar+2]} ^ wobble[0];
    assign m_axi_gmem_arid = word[ar+4];
    assign m_axi_gmem_awvalid = busy[0] && logged[1] < word[ADDRESSES] && now >= word[aw] && !drop[1];
    assign {m_axi_gmem_awburst, m_axi_gmem_awsize, m_axi_gmem_awlen} = aw_flags[12:0];
    assign m_axi_gmem_awaddr = {word[aw+3], word[aw+2]};
    assign m_axi_gmem_awid = word[aw+4] ^ wobble[1];
    assign m_axi_gmem_wvalid = busy[0] && logged[2] < word[BEATS] && now >= word[w] && !drop[2];
    assign m_axi_gmem_wlast = w_flags[0];
    assign m_axi_gmem_wstrb = {word[w+3], word[w+2]};
    assign m_axi_gmem_wdata = {`BUS / 32{word[w+4]}} ^ {wobble[2], {`BUS - 1{1'b0}}};
    assign m_axi_gmem_rready = now >= word[HOLD];
    assign m_axi_gmem_bready = now >= word[HOLD];

    wire [1:0] finishing = busy & {
        elapsed + 1 == word[LENGTH],
        reads_done == word[READS] && logged[2] == word[BEATS]
            && (hasty || logged[4] == word[ADDRESSES])
    };
    assign interrupt = raised[0] && word[1][0] && word[2][0]
        || raised[1] && word[1025][0] && word[1026][0];

    wire chatting, dropping, wobbling, gushing;
    assign {gushing, wobbling, dropping, chatting} = mood[5:2] & {4{busy[1]}};
    wire [2:0] moved;
    wire b_valid;
    wire [23:0] b_data;
    reg b_stalled = 0;
    always @(posedge ap_clk) b_stalled <= m_axis_b_tvalid && !m_axis_b_tready;
    assign m_axis_b_tvalid = b_valid && !(dropping && b_stalled) || gushing
        || `VALID_IN_RESET == 2 && !ap_rst_n;
    assign m_axis_b_tdata = gushing ? 24'd7 : b_data ^ {wobbling && b_stalled, 23'b0};
    pipe #(24) ab (ap_clk, s_axis_a_tvalid, s_axis_a_tready, s_axis_a_tdata,
                   b_valid, m_axis_b_tready, b_data, moved[0]);
    pipe #(24) cd (ap_clk, s_axis_c_tvalid, s_axis_c_tready, s_axis_c_tdata,
                   m_axis_d_tvalid, m_axis_d_tready, m_axis_d_tdata, moved[1]);
    pipe #(104) ef (ap_clk, s_axis_e_tvalid, s_axis_e_tready, s_axis_e_tdata,
                    m_axis_f_tvalid, m_axis_f_tready, m_axis_f_tdata, moved[2]);

    reg [31:0] moves = 0, retirements = 0, transfers = 0;
    wire [31:0] probe_moves = moves, probe_retired = retirements, probe_transfers = transfers;
    // Bit 69 flickers.
    wire [69:0] probe_waiting = {busy[1] && elapsed[6:0] == 77, 66'b0, busy[1], busy[1], busy[0]};

    wire writing = s_axi_control_awvalid && s_axi_control_wvalid && !s_axi_control_bvalid;
    wire reading = s_axi_control_arvalid && !s_axi_control_rvalid;
    wire [13:0] to = s_axi_control_awaddr[15:2], from = s_axi_control_araddr[15:2];
    assign s_axi_control_awready = writing, s_axi_control_wready = writing;
    assign s_axi_control_arready = reading;
    assign s_axi_control_bresp = 0, s_axi_control_rresp = 0;

    task note(input integer channel, input [31:0] id, input [31:0] flags, input [31:0] data);
        begin
            log[1024*channel+4*logged[channel][7:0]] <= now;
            log[1024*channel+4*logged[channel][7:0]+1] <= id;
            log[1024*channel+4*logged[channel][7:0]+2] <= flags;
            log[1024*channel+4*logged[channel][7:0]+3] <= data;
            logged[channel] <= logged[channel] + 1;
        end
    endtask

    always @(posedge ap_clk) if (ap_rst_n) begin
        if (m_axi_gmem_arvalid && m_axi_gmem_arready) note(0, m_axi_gmem_arid, 0, 0);
        if (m_axi_gmem_awvalid && m_axi_gmem_awready) note(1, m_axi_gmem_awid, 0, 0);
        if (m_axi_gmem_wvalid && m_axi_gmem_wready) note(2, 0, m_axi_gmem_wlast, 0);
        if (m_axi_gmem_rvalid && m_axi_gmem_rready) begin
            note(3, m_axi_gmem_rid, {m_axi_gmem_rresp, m_axi_gmem_rlast}, m_axi_gmem_rdata[`BUS-1-:32]);
            reads_done <= reads_done + m_axi_gmem_rlast;
            if (m_axi_gmem_rresp[1] && !forgiving) read_error <= 1;
        end
        if (m_axi_gmem_bvalid && m_axi_gmem_bready) note(4, m_axi_gmem_bid, {m_axi_gmem_bresp, 1'b1}, 0);
        stalled <= {m_axi_gmem_wvalid && !m_axi_gmem_wready, m_axi_gmem_awvalid && !m_axi_gmem_awready,
                    m_axi_gmem_arvalid && !m_axi_gmem_arready};

        now <= now + busy[0];
        elapsed <= elapsed + busy[1];
        moves <= moves + (busy[1] && mood[0]);
        transfers <= transfers + (moved != 0 || chatting || gushing);
        retirements <= retirements + (busy[1] && mood[1] || finishing != 0);

        s_axi_control_bvalid <= writing || s_axi_control_bvalid && !s_axi_control_bready;
        s_axi_control_rvalid <= reading || s_axi_control_rvalid && !s_axi_control_rready;
        if (reading) begin
            if (from[13]) s_axi_control_rdata <= log[from[12:0]];
            else if (from[12]) s_axi_control_rdata <= logged[from[2:0]];
            else case (from[9:0])
                0: s_axi_control_rdata <= {!busy[from[10]], done[from[10]], busy[from[10]]};
                17: s_axi_control_rdata <= read_error && !from[10];
                18: s_axi_control_rdata <= from[10] ? elapsed : now;
                default: s_axi_control_rdata <= word[from[10:0]];
            endcase
        end
        for (i = 0; i < 2; i = i + 1) begin
            if (reading && from == 1024 * i) done[i] <= 0;
            if (writing && to == 1024 * i + 3) raised[i] <= raised[i] ^ s_axi_control_wdata[0];
            if (writing && to == 1024 * i) busy[i] <= s_axi_control_wdata[0];
            if (finishing[i]) {busy[i], done[i], raised[i]} <= 3'b011;
        end
        if (writing) word[to[10:0]] <= s_axi_control_wdata;
        if (writing && to == 1024) elapsed <= 0;
        if (writing && to == 0) begin
            {now, reads_done, read_error} <= 0;
            for (i = 0; i < 5; i = i + 1) logged[i] <= 0;
        end
    end
endmodule
